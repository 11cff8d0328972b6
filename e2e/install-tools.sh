#!/usr/bin/env bash
# Installs the pinned control plane into FOLDER/bin: through micromamba where it exists, and
# otherwise from the makers' releases, each checked against the checksum file published beside it.
set -euo pipefail

readonly KUBERNETES=1.34.3 ETCD=3.4.16
readonly KUBERNETES_RELEASES=${KUBERNETES_RELEASES:-https://dl.k8s.io/release}
readonly ETCD_RELEASES=${ETCD_RELEASES:-https://github.com/etcd-io/etcd/releases/download}

fail() {
  echo "install-tools: $*" >&2
  exit 1
}

# fetch URL CHECKSUM: downloads into the staging folder.
fetch() {
  local file=$staging/${1##*/}
  [[ $2 =~ ^[0-9a-f]{64}$ ]] || fail "no checksum is published for $1"
  curl --fail --silent --show-error --location --retry 3 --output "$file" "$1"
  [[ $(sha256sum <"$file") == "$2 "* ]] || fail "$1 does not match its published checksum"
}

published() {
  curl --fail --silent --show-error --location --retry 3 "$1"
}

from_releases() {
  local architecture program url etcd
  case $(uname -sm) in
    "Linux x86_64") architecture=amd64 ;;
    "Linux aarch64") architecture=arm64 ;;
    *) fail "the local cluster needs Linux on amd64 or arm64" ;;
  esac
  staging=$(mktemp -d)
  trap 'rm -rf "$staging"' EXIT
  for program in kube-apiserver kube-controller-manager kube-scheduler kubectl; do
    url=$KUBERNETES_RELEASES/v$KUBERNETES/bin/linux/$architecture/$program
    fetch "$url" "$(published "$url.sha256" | awk '{print $1}')"
  done
  etcd=etcd-v$ETCD-linux-$architecture
  url=$ETCD_RELEASES/v$ETCD
  fetch "$url/$etcd.tar.gz" "$(published "$url/SHA256SUMS" | awk -v file="$etcd.tar.gz" '$2 == file {print $1}')"
  tar -xzf "$staging/$etcd.tar.gz" -C "$staging" --strip-components=1 "$etcd/etcd"
  # Nothing is installed until everything has been checked.
  mkdir -p "$folder/bin"
  install -m 755 "$staging"/kube* "$staging/etcd" "$folder/bin"
}

folder=$(realpath -m "${1:?usage: install-tools.sh FOLDER}")
if command -v "${MICROMAMBA:-micromamba}" >/dev/null; then
  "${MICROMAMBA:-micromamba}" create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge \
    "kubernetes-server=$KUBERNETES" "kubernetes-client=$KUBERNETES" "etcd=$ETCD"
else
  from_releases
fi
