# docker pause as suspension: the frozen container keeps its memory, so there is no snapshot.
# One container serves every generation, and is named by WP_SANDBOX. DOCKER_HOST chooses the daemon.
provider: command
retention: memory
commands:
  version: docker version --format 'docker {{.Server.Version}}'
  create: |
    docker image inspect "$WP_IMAGE_TAG" >/dev/null 2>&1 || docker load --quiet --input "$WP_IMAGE" || exit
    docker run --detach --name "$WP_SANDBOX" --network none --memory "${WP_MEMORY_MIB}m" --cpus "$WP_CPUS" \
      --volume "$WP_WORKSPACE:/workspace" --user 0:0 --entrypoint '' "$WP_IMAGE_TAG" "$@"
  exec: exec docker exec --interactive "$WP_SANDBOX" "$@"
  status: |
    found=$(docker ps --quiet --filter "name=^$WP_SANDBOX$" --filter status=running) || exit 1
    [ -n "$found" ] || exit 3
  suspend: docker pause "$WP_SANDBOX"
  resume: docker unpause "$WP_SANDBOX"
  thaw: docker unpause "$WP_SANDBOX"
  kill: docker rm --force --volumes "$WP_SANDBOX"
  pids: docker inspect --format '{{.State.Pid}}' "$WP_SANDBOX"
