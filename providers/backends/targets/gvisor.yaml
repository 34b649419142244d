# gVisor's checkpoint and restore, through the command provider. It needs root, runsc and procps.
provider: command
commands:
  version: |
    [ "$(id -u)" = 0 ] || { echo "runsc restores only as root" >&2; exit 1; }
    version=$(runsc --version) && echo "$version" | head -n 1

  # The overlay keeps writes to the root in the guest's memory, so the shared WP_ROOTFS is only read.
  # runsc changes the owner of its standard streams: never give it /dev/null or a terminal.
  create: |
    json() { printf '"%s"' "$(printf %s "$1" | sed 's/["\\]/\\&/g')"; }
    capabilities='["CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_KILL", "CAP_SETGID", "CAP_SETUID", "CAP_SYS_ADMIN", "CAP_SYS_TIME"]'
    cat >"$WP_STATE/config.json" <<EOF
    {
      "ociVersion": "1.0.0",
      "root": {"path": $(json "$WP_ROOTFS")},
      "process": {
        "args": [$(for arg; do json "$arg"; echo; done | paste -s -d ,)],
        "cwd": "/",
        "env": ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root"],
        "capabilities": {"bounding": $capabilities, "effective": $capabilities, "permitted": $capabilities}
      },
      "mounts": [
        {"destination": "/dev/shm", "type": "tmpfs"},
        {"destination": "/workspace", "type": "bind", "source": $(json "$WP_WORKSPACE")}
      ]
    }
    EOF
    runsc --root="$WP_STATE/$WP_NAME" --network=none --ignore-cgroups --overlay2=root:memory \
      run --detach --bundle="$WP_STATE" "$WP_NAME"

  exec: exec runsc --root="$WP_STATE/$WP_NAME" exec "$WP_NAME" "$@"

  status: |
    [ -d "$WP_STATE/$WP_NAME" ] || exit 3
    list=$(runsc --root="$WP_STATE/$WP_NAME" list) || exit 1
    echo "$list" | grep -qw running || exit 3

  # A restore also needs config.json, and wakeproof syncs only the snapshot.
  suspend: |
    runsc --root="$WP_STATE/$WP_NAME" checkpoint --image-path="$WP_SNAPSHOT" "$WP_NAME" &&
      cksum <"$WP_SNAPSHOT/checkpoint.img" >"$WP_SNAPSHOT/checksum" &&
      sync "$WP_STATE/config.json" "$WP_STATE"

  # runsc itself restores a damaged image without complaint. To see that: --set commands.verify=true
  verify: |
    cd "$WP_SNAPSHOT" && [ -f checkpoint.img ] && [ -f checksum ] || { echo "a file of the snapshot is missing"; exit 3; }
    sum=$(cksum <checkpoint.img) || exit 1
    echo "$sum" | cmp -s - checksum || { echo "checkpoint.img does not match its checksum"; exit 3; }

  resume: |
    runsc --root="$WP_STATE/$WP_NAME" --network=none --ignore-cgroups --overlay2=root:memory \
      restore --detach --bundle="$WP_STATE" --image-path="$WP_SNAPSHOT" "$WP_NAME"

  # In place of runsc delete, which misses a sandbox whose start was interrupted, and waits until
  # PID 1 has reaped the processes: that takes seconds in some containers.
  kill: |
    for pid in $(pgrep -f "^runsc-(sandbox|gofer) .*/$WP_NAME "); do
      kill -KILL "$pid"
      while ps -L -o state= -p "$pid" | grep -qv Z; do sleep 0.005; done
    done
    rm -rf "${WP_STATE:?}/$WP_NAME"

  # runsc clears its processes' environment, so the harness cannot find them by itself.
  pids: pgrep -f "^runsc-(sandbox|gofer) .*/$WP_NAME " || [ $? = 1 ]
