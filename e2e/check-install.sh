#!/usr/bin/env bash
# Installs Plimsoll with cargo, from a package and from a git URL, and uses it away from the checkout.
set -euo pipefail
cd "$(dirname "$0")/.."

kubectl=$PWD/.tools/cluster/bin/kubectl
CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-target}")
export CARGO_TARGET_DIR
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

rm -f "$CARGO_TARGET_DIR"/package/plimsoll-*.crate
cargo package --quiet --locked --package plimsoll --no-verify --allow-dirty
mkdir "$work/package" "$work/repository"
tar -xzf "$CARGO_TARGET_DIR"/package/plimsoll-*.crate -C "$work/package" --strip-components=1
git ls-files -z --cached --others --exclude-standard | tar --null --ignore-failed-read -cT - | tar -xC "$work/repository"

cd "$work"
git -C repository init --quiet
git -C repository add --all
git -C repository -c user.name=check -c user.email=check@localhost -c commit.gpgsign=false commit --quiet --message check
# This checks what is packaged. Optimising it twice would take ten minutes.
flags=(--quiet --locked --debug --config profile.dev.package.plimsoll.opt-level=0)
cargo install "${flags[@]}" --root from-package --path package
cargo install "${flags[@]}" --root from-git --git "file://$work/repository" plimsoll
rm -rf package repository

awk 'BEGIN {print "seconds,requests"; for (i = 0; i < 2000; i++) print 60 * i "," int(600 + 400 * sin(i / 50))}' >load.csv
for root in from-package from-git; do
  direct=$("$root/bin/plimsoll" replay scaling load.csv --policy plimsoll,hpa)
  plugged=$(env -i PATH="$work/$root/bin" "$kubectl" plimsoll replay scaling load.csv --policy plimsoll,hpa)
  grep -Eq '^ *plimsoll +[0-9]' <<<"$direct"
  [[ $plugged == "$direct" ]]
  echo "$root: plimsoll and kubectl plimsoll give the same replay"
done
