# Redis as a daemon, with its log of writes in the workspace. Run ../debian/build-image.sh first.
# The client needs redis-cli on the host. Any user of the host can reach the published port.
provider: qemu
image: ../debian/debian.tar
user: redis
env:
  REDIS_PORT: 6379 # With 0, Redis listens on its Unix socket alone.
workload:
  # Each of 1,000 keys holds a value that follows from its name and the number of the turn.
  # A turn checks what the last one wrote before it writes again, so no loss is painted over.
  init: |
    mkdir redis
    cat >keys.lua <<'EOF'
    local expected, next = ARGV[1], ARGV[2]
    local function value(key, turn) return turn .. ':' .. string.rep(redis.sha1hex(key .. turn), 10) end
    for i = 1, 1000 do
      local key = 'key:' .. i
      local found = redis.call('GET', key) or 'nothing'
      if expected ~= '0' and found ~= value(key, expected) then
        return string.format('%s should be from turn %s, and holds %.12s', key, expected, found)
      end
      if next then redis.call('SET', key, value(key, next)) end
    end
    return 'intact'
    EOF

  start: |
    redis-server --daemonize yes --protected-mode no --port "$REDIS_PORT" --unixsocket /tmp/redis.sock \
      --dir redis --pidfile redis.pid --logfile redis.log --appendonly yes --appendfsync always --save ''

  ready: test "$(redis-cli -s /tmp/redis.sock ping)" = PONG

  # BGSAVE forks, so a suspension that follows at once finds two processes sharing their memory.
  turn: |
    answer=$(redis-cli -s /tmp/redis.sock --eval keys.lua , $((WP_TURN - 1)) "$WP_TURN")
    [ "$answer" = intact ] || { echo "$answer"; exit 1; }
    redis-cli -s /tmp/redis.sock bgsave

  verify: |
    answer=$(redis-cli -s /tmp/redis.sock --eval keys.lua , "$WP_TURN")
    [ "$answer" = intact ] || { echo "$answer"; exit 1; }
    ! redis-cli -s /tmp/redis.sock info persistence | grep _status:err

  port: 6379
  client: |
    value=$(redis-cli -h "$WP_HOST" -p "$WP_PORT" get key:1000)
    [ "${value%%:*}" = "$WP_TURN" ] || { echo "key:1000 should be from turn $WP_TURN, and holds $value"; exit 1; }
