#!/bin/sh
# Writes a minimal Debian as a Docker archive, by default beside this script. It needs root and
# debootstrap, and no Docker. If you have an image already, `docker save` gives the same kind of file.
set -eu
out=${1:-$(dirname "$0")/debian.tar}
work=$(mktemp -d)
trap 'rm -rf --one-file-system "$work"' EXIT

# The namespace takes debootstrap's mounts with it, however it ends.
unshare --mount debootstrap --variant=minbase bookworm "$work/root"
tar -C "$work/root" --exclude='./var/cache/apt/archives/*.deb' --exclude='./var/lib/apt/lists/*' -cf "$work/layer.tar" .
cat >"$work/config.json" <<EOF
{"os": "linux", "architecture": "amd64", "config": {"Env": ["LANG=C.UTF-8"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <"$work/layer.tar" | cut -d ' ' -f 1)"]}}
EOF
echo '[{"Config": "config.json", "RepoTags": ["debian:minbase"], "Layers": ["layer.tar"]}]' >"$work/manifest.json"
tar -C "$work" -cf "$out" manifest.json config.json layer.tar
