#!/bin/sh
# Takes up the handover that the last call left in DIR, and leaves the next one there.
#
#   handover.sh DIR OUT FLAG...
#
# The reports go to OUT/taken and OUT/left, and the flags to both commands. It exits with the code of
# the take, or else that of the leave. A handover that did not pass is kept as DIR/failed, until the next does not.
set -u
[ $# -ge 3 ] || { echo "usage: $0 DIR OUT --target T [FLAG...]" >&2 && exit 2; }
dir=$1 out=$2 taken=0
shift 2
discard() { [ ! -d "$1" ] || { rm -f "$1/handover.json" "$1/sandboxes.tar" "$1/SHA256SUMS" && rmdir "$1"; }; }
if [ -d "$dir/waiting" ]; then
	wakeproof handover take "$dir/waiting" --out "$out/taken" "$@" || taken=$?
	case $taken in
	0) discard "$dir/waiting" ;;
	1 | 3) discard "$dir/failed" && mv "$dir/waiting" "$dir/failed" ;;
	*) exit "$taken" ;;
	esac
fi
wakeproof handover leave "$dir/waiting" --out "$out/left" "$@"
left=$?
[ "$left" = 0 ] || discard "$dir/waiting"
[ "$taken" = 0 ] || exit "$taken"
exit "$left"
