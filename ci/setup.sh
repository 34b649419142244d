#!/bin/sh
# Installs what is missing for one purpose, and says so first.
#
#   run                   qualifying qemu with an installed copy
#   nightly               that, and every scenario on qemu and microsandbox
#   gvisor, criu, docker  qualifying that bundled target
#   qualify, compat, lint, test
#                         the make target of that name
set -eu
PATH=$PATH:/usr/sbin:/sbin
cache=${XDG_CACHE_HOME:-$HOME/.cache}/wakeproof
tools=$cache/tools
purpose=${1:-run}
missing=

say() { echo "setup: $*" >&2; }
die() { say "$*" && exit 1; }
have() { command -v "$1" >/dev/null; }
exists() { [ -e "$1" ]; }
static_busybox() { have busybox && ! ldd "$(command -v busybox)" >/dev/null 2>&1; }
library() { ldconfig -p | grep -q "$1"; }
postgres() { have initdb || exists /usr/lib/postgresql/*/bin/initdb; }

# need PACKAGE TEST... notes the Debian package as missing unless the test succeeds.
need() {
	package=$1
	shift
	"$@" || missing="$missing $package"
}

need_run() {
	need qemu-system-x86 have qemu-system-x86_64
	need busybox-static static_busybox
	need e2fsprogs have mkfs.ext4
	need postgresql postgres
}

need_nightly() {
	need_run
	need nodejs have node
	need npm have npm
	need libcap-ng0 library libcap-ng.so.0
	need ca-certificates exists /etc/ssl/certs/ca-certificates.crt
}

need_cgo() {
	need gcc have gcc
	need libc6-dev exists /usr/include/stdlib.h
}

need_gvisor() {
	need runsc have runsc
	need procps have pgrep
}

need_criu() {
	need runc have runc
	need criu have criu
	need iptables have iptables
	need procps have pgrep
}

need_docker() {
	need docker.io have dockerd
	need docker-cli have docker
}

need_test() {
	need_nightly
	need_cgo
	need_gvisor
	need_docker
	need git have git
	need python3 have python3
	need chromium have chromium
	need debootstrap have debootstrap
}

# need_go leaves installing Go to the user: distributions' own is mostly too old.
need_go() {
	cd "$(dirname "$0")/.."
	want=$(sed -n 's/^go //p' go.mod)
	# Since 1.21, go fetches the toolchain that go.mod asks for, unless it is told not to.
	got=$(go env GOVERSION 2>/dev/null) || got=
	if [ "$(printf '%s\n' "go$want" "$got" | sort -V | head -n 1)" != "go$want" ]; then
		die "Go $want or later is needed (found: ${got:-none}). Install it from https://go.dev/dl/ and put it on PATH."
	fi
}

as_root() {
	if [ "$(id -u)" = 0 ]; then
		"$@"
	elif have sudo; then
		sudo "$@"
	else
		die "this needs root, and there is no sudo. Have root run this, then try again: $0 $purpose"
	fi
}

# The guest kernel is downloaded later, by wakeproof, from apt's package lists. Old lists may name
# one that is gone, but that doubt alone is not worth asking for a password.
lists_will_do() {
	exists "$cache"/entries/kernel-*/.wakeproof-inventory && return
	[ "$(id -u)" != 0 ] && apt-cache depends linux-image-cloud-amd64 linux-image-virtual 2>/dev/null | grep -q Depends
}

install_packages() {
	if ! have apt-get; then
		[ -z "$missing" ] || die "this distribution has no apt. Install its equivalents of these Debian packages:$missing"
		say "this distribution has no apt, so a qemu target must name a guest kernel with 'firmware'"
	elif [ -n "$missing" ]; then
		say "installing with apt-get:$missing"
		as_root apt-get update -qq
		# Before Debian 13, and on Ubuntu, the docker command is in the daemon's package.
		LC_ALL=C apt-cache policy docker-cli | grep -q 'Candidate: [0-9]' || missing=$(echo "$missing" | sed 's/docker-cli/docker.io/')
		as_root sh -c "DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends$missing"
	elif ! lists_will_do; then
		say "updating apt's package lists, to find the guest kernel"
		as_root apt-get update -qq
	fi
}

# tool PACKAGE VERSION builds a Go program into the cache, unless that version is there.
tool() {
	if ! go version -m "$tools/${1##*/}" 2>/dev/null | grep -q "^.mod.*[[:space:]]$2[[:space:]]"; then
		say "building ${1##*/} $2 into $tools"
		CGO_ENABLED=0 GOBIN=$tools go install -trimpath "$1@$2"
	fi
}

[ "$(uname -sm)" = "Linux x86_64" ] || die "wakeproof runs on Linux x86-64 only"
case $purpose in
run) need_run ;;
nightly) need_nightly ;;
gvisor | criu | docker) need_run && "need_$purpose" ;;
compat) need_go && need npm have npm && need debootstrap have debootstrap ;;
qualify) need_go && need_run ;;
lint) need_go && need_cgo ;;
test) need_go && need_test ;;
*) say "usage: $0 [run|nightly|gvisor|criu|docker|qualify|compat|lint|test]" && exit 2 ;;
esac
install_packages
case $purpose in
lint | test)
	tool github.com/golangci/golangci-lint/v2/cmd/golangci-lint v2.15.0
	tool github.com/rhysd/actionlint/cmd/actionlint v1.7.12
	;;
esac
