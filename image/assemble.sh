#!/usr/bin/env bash
# Builds the image's whole file system in FOLDER. The Dockerfile, the releases and `make e2e` all use this.
set -euo pipefail

folder=$(realpath -m "${1:?usage: assemble.sh FOLDER [dev]}")
# The tests pass dev, and so share their compiled dependencies.
profile=${2:-release}
cd "$(dirname "$0")/.."

# It is static because the image has no C library, and neither has the kube-scheduler's image, which borrows it.
cargo rustc --profile "$profile" --locked --package plimsoll --bin plimsoll -- -C target-feature=+crt-static -C strip=symbols
install -D -m 755 "${CARGO_TARGET_DIR:-target}/${profile/dev/debug}/plimsoll" "$folder/usr/local/bin/plimsoll"
# For sources with a public certificate.
install -D -m 644 /etc/ssl/certs/ca-certificates.crt "$folder/etc/ssl/certs/ca-certificates.crt"
install -D -m 644 LICENSE "$folder/usr/share/doc/plimsoll/LICENSE"
