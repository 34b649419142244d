#!/bin/sh
# Copies what is built, with completions, pipelines and the manual, to the prefix $1.
# Run it through `make install`.
set -eu
umask 022
case $1 in
"~"/*) prefix=$HOME/${1#"~"/} ;; # make, and some shells, leave PREFIX=~/.local as it is
*) prefix=$1 ;;
esac

install -D -t "$prefix/bin" bin/wakeproof bin/wakeproof-helper bin/wakeproof-guest
if [ -e bin/wakeproof-helper-msb-sdk ]; then
	install -t "$prefix/bin" bin/wakeproof-helper-msb-sdk
fi

completion() {
	mkdir -p "$prefix/share/$2"
	bin/wakeproof completion "$1" >"$prefix/share/$2/$3"
}
completion bash bash-completion/completions wakeproof
completion zsh zsh/site-functions _wakeproof
completion fish fish/vendor_completions.d wakeproof.fish

mkdir -p "$prefix/share/wakeproof/ci"
cp -R ci/setup.sh ci/handover.sh ci/github ci/systemd "$prefix/share/wakeproof/ci"
# The manual links to the bundled target files, where they are in the checkout.
cp -R --parents README.md CHANGELOG.md docs providers/backends/targets "$prefix/share/wakeproof"
echo "Installed in $prefix"
