#!/bin/sh
# Unpacks Debian's generic kernel into $1, unless it is there, and prints its path. Like Ubuntu's,
# it has its disk drivers as modules.
set -eu
mkdir -p "$1"
cd "$1"
if [ ! -e complete ]; then
	apt-get download -qq "$(apt-cache depends linux-image-amd64 | grep -o 'linux-image-[0-9].*')" >&2
	dpkg-deb --extract ./*.deb .
	rm ./*.deb
	touch complete
fi
ls "$1"/boot/vmlinuz-*
