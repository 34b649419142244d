#!/bin/sh
# Writes Debian with its Redis, PostgreSQL and Python as a Docker archive, by default beside this
# script. It needs root and debootstrap, and no Docker. `docker save` gives the same kind of file.
set -eu
out=${1:-$(dirname "$0")/debian.tar}
work=$(mktemp -d)
trap 'rm -rf --one-file-system "$work"' EXIT

# PostgreSQL's package makes a cluster in this locale. The namespace takes debootstrap's mounts with it,
# however it ends.
LC_ALL=C.UTF-8 unshare --mount debootstrap --variant=minbase --include=redis-server,postgresql-15,python3 bookworm "$work/root"
# Left out: packages, manuals, and the compiler that PostgreSQL loads only for long queries.
tar -C "$work/root" --numeric-owner -cf "$work/layer.tar" \
	--exclude='./var/cache/apt/archives/*.deb' --exclude='./var/lib/apt/lists/*' \
	--exclude='./usr/share/doc/*' --exclude='./usr/share/man/*' --exclude='./usr/share/locale/*' \
	--exclude='libLLVM*' --exclude='libz3*' --exclude='llvmjit*' --exclude=bitcode .
cat >"$work/config.json" <<EOF
{"os": "linux", "architecture": "amd64", "config": {"Env": ["LANG=C.UTF-8"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <"$work/layer.tar" | cut -d ' ' -f 1)"]}}
EOF
echo '[{"Config": "config.json", "RepoTags": ["debian:services"], "Layers": ["layer.tar"]}]' >"$work/manifest.json"
tar -C "$work" -cf "$out" manifest.json config.json layer.tar
