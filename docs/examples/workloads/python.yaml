# Python's own prompt on a terminal, kept open from turn to turn as an agent keeps it.
# Run ../debian/build-image.sh first.
provider: qemu
image: ../debian/debian.tar
user: nobody
workload:
  init: |
    # The terminal types each caller's line at the prompt, and answers with what comes before the next.
    cat >terminal.py <<'EOF'
    import os, pty, socket, termios
    pid, terminal = pty.fork()
    if pid == 0:
        modes = termios.tcgetattr(0)
        modes[3] &= ~termios.ECHO
        termios.tcsetattr(0, termios.TCSANOW, modes)
        os.execvpe("python3", ["python3", "-i", "session.py"], {**os.environ, "TERM": "dumb"})
    def until_prompt(output=b""):
        while not output.endswith(b">>> "):
            output += os.read(terminal, 4096) or exit("the session has ended")
        return output[:-4].replace(b"\r", b"")
    print(until_prompt().decode(), flush=True)
    server = socket.create_server(("127.0.0.1", 7000))
    while True:
        with server.accept()[0] as caller:
            os.write(terminal, caller.makefile("rb").readline())
            caller.sendall(until_prompt())
    EOF
    cat >type.sh <<'EOF'
    exec 3<>/dev/tcp/127.0.0.1/7000 && echo "$1" >&3 && answer=$(cat <&3) && echo "$answer" && [ "$answer" = ok ]
    EOF
    # What a session gathers: variables, a generator part way through, an open file, a database
    # with a transaction under way, and a thread.
    cat >session.py <<'EOF'
    import concurrent.futures, hashlib, itertools, sqlite3
    def row(number): return hashlib.shake_128(b"%d" % number).hexdigest(1024)
    numbers, rows, notes = itertools.count(1), {}, open("notes.txt", "w+")
    pending = ((number, row(number)) for number in numbers)
    database, worker = sqlite3.connect(":memory:"), concurrent.futures.ThreadPoolExecutor(1)
    database.execute("CREATE TABLE rows (number, content)")
    def turn():
        number, rows[number] = worker.submit(next, pending).result()
        database.execute("INSERT INTO rows VALUES (?, ?)", (number, rows[number]))
        print(number, file=notes, flush=True)
        print("ok")
    def verify(turns):
        expected = worker.submit(lambda: {number: row(number) for number in range(1, turns + 1)}).result()
        assert rows == expected, "the variables differ"
        assert database.in_transaction and dict(database.execute("SELECT * FROM rows")) == expected, "the database differs"
        with open("notes.txt") as file:
            written = file.read()
        assert written.split() == [str(number) for number in expected] and notes.tell() == len(written), "the file differs"
        print("ok")
    EOF

  start: exec python3 terminal.py
  ready: bash type.sh 'print("ok")'
  turn: bash type.sh 'turn()'
  verify: bash type.sh "verify($WP_TURN)"
