# gVisor's checkpoint and restore, through the command provider. It needs root, runsc and procps.
provider: command
runtime: runsc
commands:
  version: |
    [ "$(id -u)" = 0 ] || { echo "runsc restores only as root" >&2; exit 1; }
    version=$("${WP_RUNTIME:-runsc}" --version) && echo "$version" | head -n 1

  # The overlay keeps writes to the root in the guest's memory, so the shared WP_ROOTFS is only read.
  # runsc changes the owner of its standard streams: never give it /dev/null or a terminal.
  # With a network, the sandbox takes over the interface in WP_NETNS. A link gives each compute's namespace one path.
  create: |
    json() { printf '"%s"' "$(printf %s "$1" | sed 's/["\\]/\\&/g')"; }
    capabilities='["CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_KILL", "CAP_SETGID", "CAP_SETUID", "CAP_SYS_ADMIN", "CAP_SYS_TIME"]'
    namespaces='"linux": {"namespaces": [{"type": "network", "path": '$(json "$WP_STATE/netns")'}]},'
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
      ${WP_NETNS:+$namespaces}
      "mounts": [
        {"destination": "/dev/shm", "type": "tmpfs"},
        {"destination": "/workspace", "type": "bind", "source": $(json "$WP_WORKSPACE")}
      ]
    }
    EOF
    network=${WP_NETNS:+sandbox}
    [ -z "$WP_NETNS" ] || ln -sfn "$WP_NETNS" "$WP_STATE/netns" || exit
    [ -z "$WP_NETNS" ] || ! "${WP_RUNTIME:-runsc}" flags 2>&1 | grep -q net-disconnect-ok || network="sandbox --net-disconnect-ok"
    "${WP_RUNTIME:-runsc}" --root="$WP_STATE/$WP_NAME" --network=${network:-none} \
      --ignore-cgroups --overlay2=root:memory run --detach --bundle="$WP_STATE" "$WP_NAME" || exit
    [ -z "$WP_NETNS" ] || "${WP_RUNTIME:-runsc}" --root="$WP_STATE/$WP_NAME" exec "$WP_NAME" "$1" network name-server "$WP_NAME_SERVER"

  exec: exec "${WP_RUNTIME:-runsc}" --root="$WP_STATE/$WP_NAME" exec "$WP_NAME" "$@"

  status: |
    [ -d "$WP_STATE/$WP_NAME" ] || exit 3
    list=$("${WP_RUNTIME:-runsc}" --root="$WP_STATE/$WP_NAME" list) || exit 1
    echo "$list" | grep -qw running || exit 3

  # The checksum covers every file, since newer releases keep memory beside checkpoint.img.
  # A restore also needs config.json, and wakeproof syncs only the snapshot.
  suspend: |
    "${WP_RUNTIME:-runsc}" --root="$WP_STATE/$WP_NAME" checkpoint --image-path="$WP_SNAPSHOT" "$WP_NAME" &&
      cd "$WP_SNAPSHOT" && find . -type f ! -name checksum | LC_ALL=C sort |
      while read -r file; do cksum <"$file" || exit 1; done >checksum &&
      sync "$WP_STATE/config.json" "$WP_STATE"

  # runsc itself restores a damaged image without complaint. To see that: --set commands.verify=true
  verify: |
    cd "$WP_SNAPSHOT" && [ -f checkpoint.img ] && [ -f checksum ] || { echo "a file of the snapshot is missing"; exit 3; }
    sums=$(find . -type f ! -name checksum | LC_ALL=C sort | while read -r file; do cksum <"$file" || exit 1; done) || exit 1
    echo "$sums" | cmp -s - checksum || { echo "the snapshot's files do not match their checksums"; exit 3; }

  resume: |
    network=${WP_NETNS:+sandbox}
    [ -z "$WP_NETNS" ] || ln -sfn "$WP_NETNS" "$WP_STATE/netns" || exit
    [ -z "$WP_NETNS" ] || ! "${WP_RUNTIME:-runsc}" flags 2>&1 | grep -q net-disconnect-ok || network="sandbox --net-disconnect-ok"
    "${WP_RUNTIME:-runsc}" --root="$WP_STATE/$WP_NAME" --network=${network:-none} \
      --ignore-cgroups --overlay2=root:memory restore --detach --bundle="$WP_STATE" --image-path="$WP_SNAPSHOT" "$WP_NAME"

  # In place of runsc delete, which misses a sandbox whose start was interrupted, and waits until
  # PID 1 has reaped the processes: that takes seconds in some containers. Newer releases keep
  # a network namespace mounted among their state files.
  kill: |
    for pid in $(pgrep -f "^runsc-(sandbox|gofer) .*/$WP_NAME "); do
      kill -KILL "$pid"
      while ps -L -o state= -p "$pid" | grep -qv Z; do sleep 0.005; done
    done
    cd "$WP_STATE/$WP_NAME" 2>/dev/null || exit 0
    while umount null-netns 2>/dev/null; do :; done
    find . -maxdepth 1 ! -type d -delete && rmdir --ignore-fail-on-non-empty "$PWD"

  # runsc clears its processes' environment, so the harness cannot find them by itself.
  pids: pgrep -f "^runsc-(sandbox|gofer) .*/$WP_NAME " || [ $? = 1 ]
