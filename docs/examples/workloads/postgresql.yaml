# PostgreSQL with its data in the workspace, while two clients commit transfers without a break.
# Run ../debian/build-image.sh first. The client needs psql on the host.
provider: qemu
image: ../debian/debian.tar
memory: 384MiB
user: postgres
env:
  PGHOST: /tmp
workload:
  # The data is a copy of the empty cluster that Debian's package makes.
  init: |
    set -e
    cp -a /var/lib/postgresql/15/main data
    printf '%s\n' 'local all all trust' 'host postgres reader all trust' >data/pg_hba.conf
    : >data/pg_ident.conf
    cat >data/postgresql.conf <<'EOF'
    listen_addresses = '0.0.0.0'
    unix_socket_directories = '/tmp'
    max_connections = 20
    shared_buffers = 16MB
    min_wal_size = 32MB
    max_wal_size = 32MB
    jit = off
    restart_after_crash = off
    log_checkpoints = off
    EOF
    cat >schema.sql <<'EOF'
    CREATE EXTENSION amcheck;
    CREATE TABLE accounts (id int PRIMARY KEY, balance bigint DEFAULT 0, transfers bigint DEFAULT 0);
    CREATE TABLE clients (id int PRIMARY KEY, commits bigint DEFAULT 0);
    CREATE TABLE turns (number int PRIMARY KEY);
    CREATE USER reader;
    GRANT SELECT ON turns TO reader;
    INSERT INTO accounts SELECT generate_series(1, 1000);
    INSERT INTO clients VALUES (0), (1);
    EOF
    # A client counts its commits in its own memory, and ends if the server has another count.
    cat >transfer.sql <<'EOF'
    \set payer random(1, 500)
    \set payee random(501, 1000)
    \set amount random(1, 100)
    BEGIN;
    UPDATE accounts SET balance = balance - :amount, transfers = transfers + 1 WHERE id = :payer;
    UPDATE accounts SET balance = balance + :amount, transfers = transfers + 1 WHERE id = :payee;
    UPDATE clients SET commits = commits + 1 WHERE id = :client_id AND commits = :commits RETURNING commits \gset
    COMMIT;
    \sleep 50 ms
    EOF
    cat >check.sql <<'EOF'
    SELECT set_config('check.turn', :'turn', false);
    DO $$
    DECLARE earlier bigint[] := array(SELECT commits FROM clients ORDER BY id);
    BEGIN
      ASSERT array(SELECT number FROM turns ORDER BY 1) = array(SELECT generate_series(1, current_setting('check.turn')::int)),
        'a turn is missing';
      ASSERT (SELECT sum(balance) = 0 FROM accounts), 'the balances do not add up';
      ASSERT (SELECT sum(transfers) = (SELECT 2 * sum(commits) FROM clients) FROM accounts), 'a transfer is missing';
      ASSERT NOT EXISTS (SELECT FROM verify_heapam('accounts')), 'the table is damaged';
      PERFORM bt_index_check('accounts_pkey', heapallindexed => true);
      WHILE EXISTS (SELECT FROM clients WHERE commits <= earlier[id + 1]) LOOP
        PERFORM pg_stat_clear_snapshot(), pg_sleep(0.05);
        ASSERT (SELECT count(*) = 2 FROM pg_stat_activity WHERE application_name = 'pgbench'), 'a client has given up';
      END LOOP;
    END $$;
    EOF

  start: |
    set -e
    PATH=/usr/lib/postgresql/15/bin:$PATH
    pg_ctl --pgdata=data --timeout=600 start
    psql --quiet --set=ON_ERROR_STOP=1 --file=schema.sql
    exec pgbench --no-vacuum --client=2 --transactions=2000000000 --define=commits=0 --file=transfer.sql

  # Debian's /usr/bin/psql is a Perl script, which is slow under emulation.
  ready: test "$(/usr/lib/postgresql/15/bin/psql -At -c 'SELECT min(commits) > 0 FROM clients')" = t

  turn: /usr/lib/postgresql/15/bin/psql --set=ON_ERROR_STOP=1 -c "INSERT INTO turns VALUES ($WP_TURN)" -c CHECKPOINT

  verify: /usr/lib/postgresql/15/bin/psql --set=ON_ERROR_STOP=1 --set=turn="$WP_TURN" --output=/dev/null --file=check.sql

  port: 5432
  client: |
    turn=$(psql -XAt -h "$WP_HOST" -p "$WP_PORT" -U reader -d postgres -c 'SELECT max(number) FROM turns')
    [ "$turn" = "$WP_TURN" ] || { echo "the last turn should be $WP_TURN, and is $turn"; exit 1; }
