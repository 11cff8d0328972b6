#!/usr/bin/env bash
# Installs what real nodes need into FOLDER. Debian's packages are only unpacked, so that no service is started.
set -euo pipefail

readonly COREDNS=1.8.4 CRANE=0.21.6
folder=$(realpath -m "${1:?usage: install.sh FOLDER}")
kubernetes=$(grep -o 'KUBERNETES=[0-9.]*' "$(dirname "$0")/../install-tools.sh" | cut -d= -f2)
for program in apt-get micromamba; do
  command -v $program >/dev/null || { echo "make e2e needs $program" >&2 && exit 1; }
done
as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

micromamba create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge \
  "kubernetes-server=$kubernetes" "coredns=$COREDNS" "crane=$CRANE"
as_root apt-get update -qq
as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends --no-upgrade \
  ca-certificates chromium chromium-driver conntrack fonts-dejavu-core iproute2 iptables libseccomp2 >/dev/null
mkdir "$folder/packages"
(cd "$folder/packages" && apt-get download -qq busybox-static containerd containernetworking-plugins docker-registry runc)
for package in "$folder"/packages/*.deb; do dpkg --extract "$package" "$folder/debian"; done
rm -r "$folder/packages"
find "$folder/debian" -type f -path '*bin/*' -exec ln -sr -t "$folder/bin" {} +
