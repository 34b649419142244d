#!/bin/bash
# A helper that is the bundled one, but takes WP_SLOW_PERCENT (default 30) longer over each call.
start=${EPOCHREALTIME/[.,]/}
reply=$("${WP_REAL_HELPER:-wakeproof-helper}") || exit
extra=$(((${EPOCHREALTIME/[.,]/} - start) * ${WP_SLOW_PERCENT:-30} / 100))
sleep "${extra}e-6"
printf '%s\n' "$reply"
