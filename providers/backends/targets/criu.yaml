# runc's containers, checkpointed by CRIU 4, through the command provider. It needs root, Linux
# 5.14 or later, runc, criu, iptables and util-linux.
provider: command
runtime: criu
commands:
  version: |
    [ "$(id -u)" = 0 ] || { echo "CRIU runs only as root" >&2; exit 1; }
    findmnt --types cgroup2 >/dev/null || { echo "this target needs a mounted cgroup2 file system" >&2; exit 1; }
    criu=$("$WP_RUNTIME" --version) && runc=$(runc --version) && iptables --version >/dev/null || exit 1
    criu=$(echo "$criu" | sed -n 's/^Version: //p')
    [ "${criu%%.*}" -ge 4 ] || { echo "this target needs CRIU 4 or later, and $WP_RUNTIME is $criu" >&2; exit 1; }
    [ "${WP_RUNTIME##*/}" = criu ] || { echo "runc runs only a program named criu, and runtime is $WP_RUNTIME" >&2; exit 1; }
    echo "criu $criu with $(echo "$runc" | sed 's/ version//; q')"

  # runc and CRIU make mounts and control groups as they go. So they are called through a wrapper,
  # in mount and cgroup namespaces whose root is one control group, which kill removes.
  #
  # The root is shared by all sandboxes and so is read-only. What is in a tmpfs goes into the snapshot.
  create: |
    cat >"$WP_STATE/runc.new" <<'EOF' && mv "$WP_STATE/runc.new" "$WP_STATE/runc" || exit 1
    group=$(findmnt --types cgroup2 --first-only --noheadings --output TARGET)/$WP_NAME
    [ -z "${STARTS:-}" ] || mkdir -p "$group"
    echo $$ >"$group/cgroup.procs" &&
      exec unshare --mount --cgroup sh -c 'umount --lazy /sys/fs/cgroup && mount -t cgroup2 cgroup2 /sys/fs/cgroup && exec runc "$@"' \
        runc --root="$WP_STATE/containers" "$@"
    EOF
    json() { printf '"%s"' "$(printf %s "$1" | sed 's/["\\]/\\&/g')"; }
    capabilities='["CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_KILL", "CAP_SETGID", "CAP_SETUID"]'
    cat >"$WP_STATE/config.json" <<EOF
    {
      "ociVersion": "1.0.2",
      "root": {"path": $(json "$WP_ROOTFS"), "readonly": true},
      "process": {
        "args": [$(for arg; do json "$arg"; echo; done | paste -s -d ,)],
        "cwd": "/",
        "env": ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root"],
        "capabilities": {"bounding": $capabilities, "effective": $capabilities, "permitted": $capabilities},
        "noNewPrivileges": true
      },
      "mounts": [
        {"destination": "/proc", "type": "proc", "source": "proc"},
        {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
        {"destination": "/dev/shm", "type": "tmpfs", "source": "shm"},
        {"destination": "/tmp", "type": "tmpfs", "source": "tmpfs"},
        {"destination": "/workspace", "type": "bind", "source": $(json "$WP_WORKSPACE"), "options": ["bind"]}
      ],
      "linux": {
        "namespaces": [{"type": "pid"}, {"type": "mount"}, {"type": "network"}, {"type": "ipc"}, {"type": "uts"}, {"type": "cgroup"}],
        "readonlyPaths": ["/proc/sys", "/proc/sysrq-trigger"]
      }
    }
    EOF
    # The container inherits runc's streams, and CRIU can restore them only if they are /dev/null.
    STARTS=yes sh "$WP_STATE/runc" --log="$WP_STATE/log" run --detach --bundle="$WP_STATE" "$WP_NAME" </dev/null >/dev/null 2>&1 ||
      { cat "$WP_STATE/log"; exit 1; }

  exec: exec sh "$WP_STATE/runc" exec "$WP_NAME" "$@"

  status: |
    [ -e "$WP_STATE/containers/$WP_NAME/state.json" ] || exit 3
    state=$(runc --root="$WP_STATE/containers" state "$WP_NAME") || exit 1
    echo "$state" | grep -q '"status": "running"' || exit 3

  # The cause of a failure is in CRIU's log, among hundreds of lines.
  suspend: |
    sh "$WP_STATE/runc" checkpoint --tcp-established --file-locks \
      --image-path="$WP_SNAPSHOT" --work-path="$WP_STATE/work" "$WP_NAME" 2>"$WP_STATE/log" ||
      { grep -s Error "$WP_STATE/work/dump.log" | grep -v RLIMIT_NOFILE || cat "$WP_STATE/log"; exit 1; }
    cd "$WP_SNAPSHOT" && cksum -- *.* >checksum && sync "$WP_STATE/config.json" "$WP_STATE/runc" "$WP_STATE"

  # CRIU has no checksums, and never returns from the restore of a truncated image.
  verify: |
    cd "$WP_SNAPSHOT" && [ -f checksum ] && [ -f inventory.img ] || { echo "a file of the snapshot is missing"; exit 3; }
    sums=$(cksum -- *.*) || exit 1
    [ "$(echo "$sums" | sort)" = "$(sort checksum)" ] || { echo "the snapshot's files do not match their checksums"; exit 3; }

  resume: |
    : >"$WP_STATE/log"
    STARTS=yes sh "$WP_STATE/runc" --log="$WP_STATE/log" restore --detach --tcp-established --file-locks \
      --bundle="$WP_STATE" --image-path="$WP_SNAPSHOT" --work-path="$WP_STATE/work" "$WP_NAME" </dev/null >/dev/null 2>&1 ||
      { grep -s Error "$WP_STATE/work/restore.log" | grep -v RLIMIT_NOFILE || cat "$WP_STATE/log"; exit 1; }

  # Ending the control group also ends a restore that hangs, of which runc has no record yet.
  kill: |
    group=$(findmnt --types cgroup2 --first-only --noheadings --output TARGET)/$WP_NAME
    while [ -d "$group" ]; do
      echo 1 >"$group/cgroup.kill" || exit 1
      find "$group" -depth -type d -delete 2>/dev/null || sleep 0.005
    done
    rm -f "$WP_STATE/containers/$WP_NAME"/*
    [ ! -d "$WP_STATE/containers/$WP_NAME" ] || rmdir --ignore-fail-on-non-empty "$WP_STATE/containers/$WP_NAME"
