#!/bin/sh
# Writes an installation as a tarball, and its checksum, to the directory $1.
# Run it through `make dist`.
set -eu
name=wakeproof-$(bin/wakeproof version --short)-linux-amd64
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

ci/install.sh "$stage/$name" >/dev/null
(cd "$stage/$name" && sha256sum bin/* >share/wakeproof/SHA256SUMS)
mkdir -p "$1"
tar -C "$stage" --sort=name --owner=0 --group=0 --numeric-owner -czf "$stage/tarball" "$name"
mv "$stage/tarball" "$1/$name.tar.gz"
(cd "$1" && sha256sum "$name.tar.gz" >SHA256SUMS)
echo "$1/$name.tar.gz"
