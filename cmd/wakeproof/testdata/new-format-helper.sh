#!/bin/sh
# A helper that is the bundled one, but restores only snapshots that it took itself.
request=$(cat)
own=$(printf %s "$request" | sed -n 's/.*"state_dir":"\([^"]*\)".*/\1/p')/format-2
case $request in
*'"observe_only":true'*) ;;
*'"op":"suspend"'*) : >"$own" ;;
*'"op":"resume"'*)
	if [ ! -e "$own" ]; then
		echo '{"wire_version":1,"error":{"code":"checkpoint_unusable","message":"the snapshot has format 1, and this helper reads 2"}}'
		exit
	fi
	;;
esac
printf %s "$request" | "${WP_REAL_HELPER:-wakeproof-helper}"
