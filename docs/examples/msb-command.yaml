# microsandbox through the command provider alone, with no Go written. It needs msb 0.7.2 on PATH,
# libkrunfw in ../lib beside it, and KVM. The bundled microsandbox target does more: see ../microsandbox.md.
#
# Each sandbox has WP_STATE as its own MSB_HOME. msb keeps sockets there, so the scripts reach it by
# the short name /proc/self/cwd.
provider: command
runtime: msb
virtualization: kvm
format-version: {file: snapshot.json, key: schema}
network:
  host: host.microsandbox.internal
commands:
  version: msb --version

  # The setting turns off metrics, whose file in /dev/shm would be left behind.
  create: |
    set -e; cd "$WP_STATE"; export MSB_HOME=/proc/self/cwd TMPDIR="$WP_STATE/$WP_NAME"
    mkdir "$TMPDIR"
    echo '{"sandbox_defaults": {"metrics_sample_interval_ms": 0}}' >config.json
    msb load --quiet --input "$WP_IMAGE"
    network=$(echo "$WP_PUBLISH" | sed -n 's|.*:\(.*\)/\(.*\)|--port & --net-rule allow:ingress@any:\2:\1|p'
      echo "$WP_ALLOW" | sed -n 's|^127.0.0.1:|host:|; s|\(.*\):\(.*\)/\(.*\)|--net-rule allow@\1:\3:\2|p'
      echo "${WP_ALLOW:+--net-rule allow@host.microsandbox.internal:udp:53}")
    msb create "$WP_IMAGE_TAG" --quiet --name "$WP_NAME" --memory "${WP_MEMORY_MIB}M" --cpus "$WP_CPUS" \
      --root-disk 1G --no-net $network --pull never --volume "$WP_WORKSPACE:/workspace"
    msb exec "$WP_NAME" -- sh -c 'setsid "$@" </dev/null >/dev/null 2>&1 &' start "$@"
    sync -f .

  # Without --stream, msb loses the session when the input is large.
  exec: |
    cd "$WP_STATE" && MSB_HOME=/proc/self/cwd exec msb exec --quiet --stream "$WP_NAME" -- "$@"

  status: |
    cd "$WP_STATE" && running=$(MSB_HOME=/proc/self/cwd msb list --running --quiet) || exit 1
    echo "$running" | grep -qx "$WP_NAME" || exit 3

  suspend: |
    set -e; cd "$WP_STATE"; export MSB_HOME=/proc/self/cwd
    msb pause --quiet "$WP_NAME"
    msb snapshot create --quiet --full --integrity --from-sandbox "$WP_NAME" --dest-dir "$WP_SNAPSHOT" --group main

  verify: |
    cd "$WP_STATE" || exit 1
    said=$(MSB_HOME=/proc/self/cwd msb snapshot verify "$WP_SNAPSHOT"/main/snap_* 2>&1) && exit 0
    echo "$said" >&2
    case $said in *"snapshot not found"* | *"integrity check failed"*) exit 3 ;; *) exit 1 ;; esac

  thaw: |
    cd "$WP_STATE" && MSB_HOME=/proc/self/cwd msb resume --quiet "$WP_NAME"

  resume: |
    set -e; cd "$WP_STATE"; export MSB_HOME=/proc/self/cwd TMPDIR="$WP_STATE/$WP_NAME"
    mkdir "$TMPDIR"
    network=$(echo "$WP_PUBLISH" | sed -n 's|.*:\(.*\)/\(.*\)|--port & --net-rule allow:ingress@any:\2:\1|p'
      echo "$WP_ALLOW" | sed -n 's|^127.0.0.1:|host:|; s|\(.*\):\(.*\)/\(.*\)|--net-rule allow@\1:\3:\2|p'
      echo "${WP_ALLOW:+--net-rule allow@host.microsandbox.internal:udp:53}")
    msb restore "$WP_SNAPSHOT"/main/snap_* --quiet --name "$WP_NAME" --no-net $network --volume "$WP_WORKSPACE:/workspace"

  kill: |
    cd "$WP_STATE" || exit 1
    said=$(MSB_HOME=/proc/self/cwd msb remove --force "$WP_NAME" 2>&1) ||
      case $said in *"sandbox not found"*) ;; *) echo "$said" >&2; exit 1 ;; esac
    [ ! -d "$WP_NAME" ] || find "$WP_NAME" -xdev -delete
