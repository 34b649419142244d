#!/usr/bin/env python3
"""A helper for gVisor that shares no code with wakeproof.

To adapt a helper of your own, replace the class Runtime with the calls that you have already.
The rest is the protocol: it is what makes a lost reply or a dead helper harmless.
"""
import base64, contextlib, datetime, errno, fcntl, hashlib, json, os, select, shutil, signal, subprocess, sys, tempfile, time
from pathlib import Path

MAX_STREAM = 8 << 20
READS = {"get_info", "inspect_compute", "run_command"}
MUTATIONS = {"create", "renew", "kill", "suspend", "resume", "thaw", "kill_compute", "delete_snapshot"}


class Refusal(Exception):
    def __init__(self, code, message):
        super().__init__(message)
        self.reply = {"error": {"code": code, "message": message}}


class Runtime:
    """The native calls for one compute. They know nothing of attempts."""

    def __init__(self, state_dir, generation):
        self.bundle = Path(state_dir)
        self.root = self.bundle / f"runsc-{generation}"
        self.name = hashlib.sha256(bytes(self.root)).hexdigest()[:16]

    def runsc(self, *args, stdin=b""):
        # Files, not pipes: the sandbox keeps its streams after runsc has returned.
        with contextlib.ExitStack() as stack:
            streams = [stack.enter_context(tempfile.TemporaryFile(buffering=0)) for _ in range(3)]
            os.pwrite(streams[0].fileno(), stdin, 0)
            flags = [f"--root={self.root}", "--network=none", "--ignore-cgroups", "--overlay2=root:memory"]
            code = subprocess.call(["runsc", *flags, *args], stdin=streams[0], stdout=streams[1], stderr=streams[2])
            return code, *(os.pread(f.fileno(), MAX_STREAM + 1, 0) for f in streams[1:])

    def must(self, *args):
        code, _, complaint = self.runsc(*args, self.name)
        if code != 0:
            raise OSError(f"runsc {args[0]}: {complaint[:500].decode(errors='replace')}")

    def boot(self, spec, workspace):
        (self.bundle / "config.json").write_text(json.dumps({
            "ociVersion": "1.0.0",
            "root": {"path": spec["image"]["rootfs"]},
            "process": {"args": ["/usr/local/bin/wakeproof-guest", "agent"], "cwd": "/",
                        "env": [f"{key}={value}" for key, value in spec.get("env", {}).items()]},
            "mounts": [{"destination": "/workspace", "type": "bind", "source": workspace}],
        }))
        self.must("run", "--detach", f"--bundle={self.bundle}")

    def execute(self, argv, stdin):
        return self.runsc("exec", self.name, *argv, stdin=stdin)

    def capture(self, directory):
        self.must("checkpoint", f"--image-path={directory}")

    def restore(self, directory):
        self.must("restore", "--detach", f"--bundle={self.bundle}", f"--image-path={directory}")

    def processes(self):
        """Maps PID to program for all that was started with this compute's private root."""
        found = {}
        for path in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                argv = (path / "cmdline").read_bytes().split(b"\0")
                if b"--root=" + bytes(self.root) in argv:
                    found[int(path.name)] = argv[0]
        return found

    def running(self):
        return b"runsc-sandbox" in self.processes().values()

    def remove(self):
        while pids := self.processes():
            handles = []
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    handles.append(os.pidfd_open(pid))
                    signal.pidfd_send_signal(handles[-1], signal.SIGKILL)
            for handle in handles:
                select.select([handle], [], [])  # Readable once the process has exited.
                os.close(handle)
        remove_tree(self.root)


def remove_tree(path):
    """Unlike shutil.rmtree, this never empties a mount: rmdir refuses one before it looks inside."""
    try:
        os.rmdir(path)
    except FileNotFoundError:
        pass
    except NotADirectoryError:
        os.unlink(path)
    except OSError as error:
        if error.errno != errno.ENOTEMPTY:
            raise
        for name in os.listdir(path):
            remove_tree(os.path.join(path, name))
        os.rmdir(path)


def fsync(path):
    fd = os.open(path, os.O_RDONLY)
    os.fsync(fd)
    os.close(fd)


def load(path):
    return json.loads(path.read_text()) if path.exists() else None


def store(path, record, exclusive=False):
    """Writes atomically and durably. If exclusive, only the first writer wins, and gets True."""
    draft = path.with_suffix(f".{os.getpid()}")
    draft.write_text(json.dumps(record))
    fsync(draft)
    try:
        (os.link if exclusive else os.rename)(draft, path)
    except FileExistsError:
        return False
    finally:
        draft.unlink(missing_ok=True)
    fsync(path.parent)
    return True


def seal(directory):
    with open(directory / "checkpoint.img", "rb") as image:
        return hashlib.file_digest(image, "sha256").hexdigest()


class Allocation:
    """One request to one allocation, whose records lie in its state directory."""

    def __init__(self, request):
        self.request, self.dirs = request, request["allocation"]
        self.op, self.generation = request["op"], request.get("generation", 0)
        self.state = Path(self.dirs["state_dir"])
        self.owner = [request["config"]["installation"], self.dirs["sandbox"], self.dirs["id"]]
        self.reload()

    def reload(self):
        self.record = load(self.state / "allocation.json")
        if self.record and self.record["owner"] != self.owner:
            raise Refusal("not_owner", f"this allocation belongs to {self.record['owner']}")

    def save(self):
        store(self.state / "allocation.json", self.record)

    def runtime(self, generation):
        return Runtime(self.state, generation)

    def attempt_path(self, operation_id):
        return self.state / f"attempt-{operation_id}.json"

    def snapshot_path(self, snapshot_id):
        return Path(self.dirs["snapshot_dir"]) / snapshot_id

    def compute(self, generation):
        runtime = self.runtime(generation)
        if not runtime.running():
            return {"generation": generation, "state": "absent"}
        return {"generation": generation, "state": "running", "pids": list(runtime.processes())}

    def read(self):
        if not self.record:
            raise Refusal("not_found", "this allocation was never created")
        if self.op == "get_info":
            newest = self.compute(self.record["generation"])
            return {"info": {"ended": self.record["ended"], "expires_at": self.record["expires_at"],
                             "computes": [newest] if newest["state"] == "running" else [],
                             "snapshots": list(self.record["snapshots"].values())}}
        if self.op == "inspect_compute":
            return {"compute": self.compute(self.generation)}
        runtime, command = self.runtime(self.generation), self.request["command"]
        if not runtime.running():
            raise Refusal("not_found", f"generation {self.generation} does not run")
        code, out, err = runtime.execute(command["argv"], base64.b64decode(command.get("stdin", "")))
        return {"result": {"exit_code": code, "truncated": max(len(out), len(err)) > MAX_STREAM,
                           "stdout": base64.b64encode(out[:MAX_STREAM]).decode(),
                           "stderr": base64.b64encode(err[:MAX_STREAM]).decode()}}

    def mutate(self):
        if not self.state.exists():
            return {} if self.op == "kill" else Refusal("not_found", "this allocation is released").reply
        path, observing = self.attempt_path(self.request["operation_id"]), self.request.get("observe_only")
        if observing:  # Whoever creates the attempt's file first decides whether it may ever start.
            store(path, {"reply": Refusal("attempt_closed", "it was observed before it was admitted").reply}, exclusive=True)
        with open(self.state / "lock", "w") as lock, contextlib.suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | (fcntl.LOCK_NB if observing else 0))
            self.reload()
            if self.record:
                self.settle_abandoned()
            if not path.exists():
                self.attempt(path)
        return load(path).get("reply", Refusal("unconfirmed", "the attempt is in flight").reply)

    def settle_abandoned(self):
        """The lock is ours, so an attempt that is still open has lost its helper."""
        path = self.attempt_path(self.record["latest"])
        if (attempt := load(path)) and "reply" not in attempt:
            store(path, attempt | {"reply": self.undo(attempt, "its helper died")})

    def attempt(self, path):
        if not self.record and self.op not in ("create", "kill"):
            raise Refusal("not_found", "this allocation was never created")
        self.record = self.record or {"owner": self.owner, "generation": 0, "created": False, "ended": False,
                                      "expires_at": None, "snapshots": {}}
        attempt = {"id": self.request["operation_id"], "op": self.op, "generation": self.generation, "dispatched": False}
        self.record["latest"] = attempt["id"]
        self.save()
        if not store(path, attempt, exclusive=True):
            return
        # From here on, every way out must record a reply, or the caller waits for ever.
        try:
            self.qualify()
            attempt["dispatched"] = True
            store(path, attempt)
            reply = getattr(self, self.op)()
            self.save()
        except Refusal as refusal:
            reply = refusal.reply
        except OSError as error:
            reply = self.undo(attempt, str(error))
        store(path, attempt | {"reply": reply})

    def qualify(self):
        """Refuses, before dispatch, what must not start."""
        left = datetime.datetime.fromisoformat(self.request["deadline"]).timestamp() - time.time()
        if left <= 0:
            raise Refusal("attempt_closed", "its deadline had passed")
        signal.setitimer(signal.ITIMER_REAL, left)  # Ends this helper; the next request cleans up.
        if self.record["ended"] and self.op not in ("kill", "kill_compute", "delete_snapshot"):
            raise Refusal("attempt_closed", "the allocation was killed")
        if self.op == "create" and self.record["created"]:
            raise Refusal("attempt_closed", "the allocation was created already")
        if self.op in ("create", "resume") and self.generation <= self.record["generation"]:
            raise Refusal("attempt_closed", f"generation {self.generation} was dispatched before")
        if self.op in ("suspend", "thaw") and not self.runtime(self.generation).running():
            raise Refusal("attempt_closed", f"generation {self.generation} does not run")
        if self.op == "resume":
            self.qualify_snapshot(self.request["snapshot"]["id"])
            if self.runtime(self.record["generation"]).running():
                raise Refusal("attempt_closed", "another generation runs")

    def qualify_snapshot(self, snapshot_id):
        receipt, directory = self.record["snapshots"].get(snapshot_id), self.snapshot_path(snapshot_id)
        if not receipt or not (directory / "checkpoint.img").exists():
            raise Refusal("checkpoint_unusable", "the snapshot is missing")
        if self.shape() != self.record["shape"]:
            raise Refusal("checkpoint_unusable", "the snapshot was taken with another size or image")
        if seal(directory) != receipt["seal"]:
            raise Refusal("checkpoint_unusable", "the snapshot fails its checksum")

    def shape(self):
        spec = self.request["spec"]
        return [spec["memory_mib"], spec["cpus"], spec["image"]["digest"]]

    def undo(self, attempt, cause):
        """Takes back an attempt that did not finish, and returns its reply."""
        runtime, code = self.runtime(attempt["generation"]), "attempt_failed"
        if not attempt["dispatched"]:
            code = "attempt_closed"
        elif attempt["op"] in ("create", "resume"):
            runtime.remove()
            self.record["created"] = attempt["op"] == "resume"
            code = "restore_failed" if attempt["op"] == "resume" else code
        elif attempt["op"] == "suspend":
            runtime.remove()
            if receipt := self.record["snapshots"].get(attempt["id"]):
                return {"snapshot": receipt}
            remove_tree(self.snapshot_path(attempt["id"]))
            code = "source_lost"
        self.save()
        return Refusal(code, cause).reply

    def advance(self):
        self.runtime(self.record["generation"]).remove()
        self.record["generation"] = self.generation
        self.save()
        return self.runtime(self.generation)

    def create(self):
        self.advance().boot(self.request["spec"], self.dirs["workspace_dir"])
        self.record.update(created=True, shape=self.shape())
        return {"compute": self.compute(self.generation)}

    def resume(self):
        self.advance().restore(self.snapshot_path(self.request["snapshot"]["id"]))
        return {"compute": self.compute(self.generation)}

    def suspend(self):
        snapshot_id, source = self.request["operation_id"], self.runtime(self.generation)
        directory = self.snapshot_path(snapshot_id)
        directory.mkdir()
        source.capture(directory)
        for path in (*directory.iterdir(), directory, directory.parent):
            fsync(path)
        receipt = {"id": snapshot_id, "generation": self.generation, "paths": [str(directory)], "seal": seal(directory)}
        self.record["snapshots"][snapshot_id] = receipt
        self.save()
        source.remove()
        with open(directory / "checkpoint.img", "rb") as image:  # The host gets its memory back.
            os.posix_fadvise(image.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return {"snapshot": receipt}

    def renew(self):
        self.record["expires_at"] = self.request["expires_at"]
        return {}

    def thaw(self):
        return {}  # runsc never leaves a source paused.

    def kill_compute(self):
        self.runtime(self.generation).remove()
        return {}

    def delete_snapshot(self):
        if self.record["snapshots"].pop(self.request["snapshot"]["id"], None):
            remove_tree(self.snapshot_path(self.request["snapshot"]["id"]))
        return {}

    def kill(self):
        self.record["ended"] = True
        self.save()
        self.runtime(self.record["generation"]).remove()
        for snapshot_id in self.record["snapshots"]:
            remove_tree(self.snapshot_path(snapshot_id))
        self.record["snapshots"] = {}
        (self.state / "config.json").unlink(missing_ok=True)
        return {}


def answer(request):
    if request.get("wire_version") != 1:
        raise Refusal("wire_version", f"the request has wire version {request.get('wire_version')}, and this helper speaks 1")
    if request["op"] == "describe":
        if os.geteuid() != 0 or not shutil.which("runsc"):
            raise Refusal("host", "this helper needs root and runsc")
        version = subprocess.check_output(["runsc", "--version"], text=True).split()[2]
        return {"description": {
            "helper_version": "example", "runtime_name": "runsc", "runtime_version": version, "virtualization": "none",
            "capabilities": {"suspension": True, "retention": "snapshot", "capture_ends_source": True, "workspace": "directory"}}}
    if request["op"] not in READS | MUTATIONS:
        raise Refusal("unsupported", f"unknown operation {request['op']!r}")
    allocation = Allocation(request)
    return allocation.read() if request["op"] in READS else allocation.mutate()


if __name__ == "__main__":
    os.umask(0o077)  # A snapshot holds the guest's memory.
    try:
        reply = answer(json.load(sys.stdin))
    except Refusal as refusal:
        reply = refusal.reply
    json.dump(reply | {"wire_version": 1}, sys.stdout)
