#!/bin/sh
# Runs a command in a tree of another Debian release, which it builds in the cache on first use.
#
#   ci/tree.sh [--user] [--share DIR]... SUITE COMMAND...
#
# The command starts in /src, which is this checkout, read-only. Each shared directory is writable
# at its own path. With --user the command runs as an ordinary user. It needs root, and mounts only
# in a mount namespace of its own, so removing the tree's directory removes nothing else.
set -eu
PATH=$PATH:/usr/sbin:/sbin
die() { echo "tree: $*" >&2 && exit 2; }

[ "$(id -u)" = 0 ] || die "building and entering a tree needs root"
if [ -z "${WAKEPROOF_OWN_MOUNTS:-}" ]; then
	WAKEPROOF_OWN_MOUNTS=1 exec unshare --mount --propagation private "$0" "$@"
fi

user=root home=/root shared=
while :; do
	case ${1:-} in
	--user) user=tester home=/home/tester && shift ;;
	--share) shared="$shared$(realpath -e "$2")
" && shift 2 ;;
	*) break ;;
	esac
done
[ $# -ge 2 ] || die "usage: $0 [--user] [--share DIR]... SUITE COMMAND..."
suite=$1
shift
case $suite in *[!a-z]* | "") die "$suite is not the name of a Debian release" ;; esac
checkout=$(realpath "$(dirname "$0")/..")
trees=${XDG_CACHE_HOME:-$HOME/.cache}/wakeproof/trees
tree=$trees/$suite

build() {
	# shellcheck disable=SC2016 # apt expands it.
	mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)
	echo "tree: building Debian $suite in $tree" >&2
	rm -rf --one-file-system "$tree.new"
	# An empty mirror, on a host that is not Debian, leaves the choice to debootstrap.
	debootstrap --variant=minbase "$suite" "$tree.new" ${mirror:+"$mirror"} >"$tree.log" 2>&1 || die "debootstrap failed: $(tail -n 3 "$tree.log")"
	apt-config dump Acquire::Check-Valid-Until Acquire::Check-Date >"$tree.new/etc/apt/apt.conf.d/50host"
	printf 'force-unsafe-io\npath-exclude=/usr/share/doc/*\npath-exclude=/usr/share/man/*\n' >"$tree.new/etc/dpkg/dpkg.cfg.d/throwaway"
	# No package starts its service.
	printf '#!/bin/sh\nexit 101\n' >"$tree.new/usr/sbin/policy-rc.d"
	chmod 755 "$tree.new/usr/sbin/policy-rc.d"
	chroot "$tree.new" useradd --create-home tester
	mv "$tree.new" "$tree"
}

mkdir -p "$trees"
chmod 700 "$trees" # A tree holds set-user-ID programs that nobody updates.
(flock 9 && { [ -d "$tree" ] || build; }) 9>"$tree.lock"
cp -L /etc/resolv.conf /etc/hosts "$tree/etc"

mount --bind "$tree" "$tree"
mount -t proc proc "$tree/proc"
mount --rbind /sys "$tree/sys"
# The devices are copies, so that no package can change the owner or mode of the host's.
mount -t tmpfs -o mode=755 dev "$tree/dev"
mkdir "$tree/dev/net"
for device in null zero full random urandom tty kvm fuse net/tun; do
	if [ -e "/dev/$device" ]; then cp -a "/dev/$device" "$tree/dev/$device"; fi
done
mkdir -m 1777 "$tree/dev/shm" "$tree/dev/pts"
mount -t devpts -o newinstance,ptmxmode=666 devpts "$tree/dev/pts"
ln -s pts/ptmx /proc/self/fd "$tree/dev"
ln -s fd/0 "$tree/dev/stdin"
ln -s fd/1 "$tree/dev/stdout"
ln -s fd/2 "$tree/dev/stderr"
mkdir -p "$tree/src"
mount --bind -o ro "$checkout" "$tree/src"
printf %s "$shared" | while IFS= read -r dir; do
	mkdir -p "$tree$dir"
	mount --bind "$dir" "$tree$dir"
done

# Not chroot, under which the kernel refuses to make user namespaces.
cd "$tree"
pivot_root . .
hash -r
umount --lazy .
cd /src
exec setpriv --reuid "$user" --regid "$user" --init-groups \
	env -i HOME="$home" USER="$user" TERM="${TERM:-dumb}" PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin "$@"
