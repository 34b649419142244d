#!/bin/sh
# Prints a script that runs the QEMU of the tree $1, with that tree's libraries and firmware.
set -eu
lib=$1/usr/lib/x86_64-linux-gnu
cat <<END
#!/bin/sh
QEMU_MODULE_DIR='$lib/qemu' exec '$lib/ld-linux-x86-64.so.2' --library-path '$lib' \\
	'$1/usr/bin/qemu-system-x86_64' -L '$1/usr/share/qemu' "\$@"
END
