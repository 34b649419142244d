"""The example helper, with any mix of traits. HAS names how it behaves, and DECLARES what it says.

Beside the traits, HAS may name: observations_wait, for a lock that commands do not take; deaf, for a
helper that ignores as_operator; leaves_open, for one that is stuck after a refused resume; and slow,
for a runtime whose calls last long enough to be struck even on a busy host.
"""
import base64, contextlib, fcntl, json, os, shutil, sys, time
from pathlib import Path

import helper

LIMIT = 64 << 10
USER = 1000


def as_ordinary_user(runsc):
    def call(self, *args, **streams):
        if args[0] == "run":
            config = json.loads((self.bundle / "config.json").read_text())
            config["process"]["user"] = {"uid": USER, "gid": USER}
            os.chown(config["mounts"][0]["source"], USER, USER)
            (self.bundle / "config.json").write_text(json.dumps(config))
        if args[0] == "exec":
            args = ("exec", f"--user={USER}:{USER}", *args[1:])
        return runsc(self, *args, **streams)
    return call


def slowly(runsc):
    def call(self, *args, **streams):
        time.sleep(0 if args[0] == "exec" else 2)
        return runsc(self, *args, **streams)
    return call


def answer(request):
    try:
        return helper.answer(request)
    except helper.Refusal as refusal:
        return refusal.reply


def refuse(code, message):
    return helper.Refusal(code, message).reply


def needs_operator(request, state, has, then):
    """A file for each attempt is locked while its helper lives, and removed once that has an outcome."""
    for path in state.glob("open-*"):
        with contextlib.suppress(BlockingIOError, FileNotFoundError), open(path) as attempt:
            fcntl.flock(attempt, fcntl.LOCK_SH | fcntl.LOCK_NB)
            if path.exists() and ("deaf" in has or not request.get("as_operator")):
                return refuse("unconfirmed", "ask an operator")
            path.unlink()
    if request.get("observe_only"):
        return then()
    path, draft = state / f"open-{request['operation_id']}", state / f"draft-{os.getpid()}"
    with open(draft, "w") as attempt:
        fcntl.flock(attempt, fcntl.LOCK_EX)
        draft.rename(path)
        reply = then()
        if "leaves_open" in has and reply.get("error", {}).get("code") == "checkpoint_unusable":
            return refuse("unconfirmed", "ask an operator")
        path.unlink(missing_ok=True)
    return reply


def shift(message, by):
    if isinstance(message, dict):
        return {key: value + by if key == "generation" else shift(value, by) for key, value in message.items()}
    return [shift(item, by) for item in message] if isinstance(message, list) else message


def serve(request, has, declares):
    op, dirs = request["op"], request.get("allocation", {})
    state = Path(dirs.get("state_dir", "/no/such/directory"))
    if "generations_from_zero" in has:
        request = shift(request, 1) | ({"generation": 1} if op == "create" else {})
    with contextlib.ExitStack() as held:
        if state.exists() and ("waits_for_lock" in has or "observations_wait" in has and op in helper.MUTATIONS):
            fcntl.flock(held.enter_context(open(state / "outer-lock", "w")), fcntl.LOCK_EX)
        if state.exists() and "needs_operator" in has and op in helper.MUTATIONS:
            reply = needs_operator(request, state, has, lambda: answer(request))
        else:
            reply = answer(request)
    if "description" in reply:
        reply["description"]["capabilities"]["traits"] = {name: LIMIT if name == "output_limit" else True for name in declares}
    if "output_limit" in has and sum(len(base64.b64decode(reply.get("result", {}).get(s, ""))) for s in ("stdout", "stderr")) > LIMIT:
        return refuse("backend", "the command printed too much")
    if "ephemeral_workspace" in has and op == "kill" and "error" not in reply:
        for path in Path(dirs["workspace_dir"]).glob("*"):
            shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink()
    return shift(reply, -1) if "generations_from_zero" in has else reply


def main(has, declares):
    os.umask(0o077)
    if "ordinary_user" in has:
        helper.Runtime.runsc = as_ordinary_user(helper.Runtime.runsc)
    if "slow" in has:
        helper.Runtime.runsc = slowly(helper.Runtime.runsc)
    json.dump(serve(json.load(sys.stdin), has.split(), declares.split()) | {"wire_version": 1}, sys.stdout)
