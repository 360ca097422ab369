import asyncio
import http.server
import os
import shutil
import signal
import subprocess
import sys
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import Person, is_running

import cordon_sandbox as cs
from cordon_sandbox import AsyncSandbox, Sandbox

ALL_BYTES = bytes(range(256))


def test_results(sandbox, home):
    result = sandbox.run("cat; echo $A >&2; touch made; exit 3", stdin="héllo", env={"A": "b"})
    assert (result.stdout, result.stderr, result.exit_code, result.changed) == ("héllo", "b\n", 3, ["made"])
    assert (result.denials, result.elevation, result.enforcement.backend) == ([], None, "local")
    assert sandbox.run(["echo", "$A", Path("b c")]).stdout == "$A b c\n"
    assert sandbox.run("sleep 600", timeout=0.1).status == "timed_out"

    seen = []
    blocked = sandbox.run("touch ~/out", on_denial=seen.append)
    assert [(d.op, d.target) for d in blocked.denials] == [("write", f"{home}/out")]
    assert [d.target for d in seen] == [f"{home}/out"]
    assert f"cordon elevate {blocked.id}" in blocked.text
    assert sandbox.run("touch ~/out", allow_write=str(home / "out")).exit_code == 0
    assert sandbox.run("touch ~/other", allow_write=str(home / "out")).restricted


def test_bad_input(sandbox, home):
    for command in ["", [], "echo \udc80"]:
        with pytest.raises(cs.BadInputError):
            sandbox.run(command)
    with pytest.raises(TypeError, match="timout"):
        sandbox.run("true", timout=1)
    with pytest.raises(cs.BadInputError):
        sandbox.spawn("")
    with pytest.raises(cs.CordonError, match="missing"):
        Sandbox(home / "missing").run("true")
    (home / "policy.toml").write_text("[tools]\nrun_command = 'blocked'\n")
    with Sandbox(policy=home / "policy.toml") as strict, pytest.raises(cs.RefusedError) as refused:
        strict.run("true")
    assert refused.value.gate == "enabled"


def test_elevation(sandbox, home):
    person = Person(False, "no", True)
    blocked = sandbox.run("touch ~/out")
    with pytest.raises(cs.RefusedError) as refused:
        sandbox.elevate(blocked, on_approval=person)
    assert refused.value.gate == "approval"
    with pytest.raises(TypeError, match="must return"):
        sandbox.elevate(sandbox.run("touch ~/out"), on_approval=person)
    assert not (home / "out").exists()
    assert sandbox.elevate(sandbox.run("touch ~/out"), on_approval=person).exit_code == 0
    assert (home / "out").exists()
    assert person.asked[2].request.grant.write == [f"{home}/out"]
    assert person.asked[2].request.expires.tzinfo is not None


async def test_a_blocked_call_waits_for_an_async_callback(home):
    async def approve(approval):
        return cs.Answer(f"{home}/.ssh/id_rsa" in approval.text)

    async with AsyncSandbox(on_approval=approve) as sandbox:
        assert (await sandbox.run("cat ~/.ssh/id_rsa")).restricted
        assert (await sandbox.run("cat ~/.ssh/id_rsa", ask=True)).stdout == "fake key"


def test_streams_are_exact(sandbox):
    data = ALL_BYTES * 40_000
    with sandbox.spawn("cat", open_input=True) as process, ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: (process.write(data), process.close_input()))
        assert b"".join(chunk.data for chunk in process) == data
        assert process.wait().id == process.id
    assert sandbox.run("wc -c", stdin=data).stdout.strip() == str(len(data))
    result = sandbox.spawn("head -c 3000000 /dev/zero; echo end").wait()
    assert (len(result.stdout), result.stdout[-4:], result.truncated) == (1 << 20, "end\n", True)


def test_signal_and_cancel(sandbox):
    process = sandbox.spawn("echo up; exec sleep 600")
    assert next(iter(process)) == ("stdout", b"up\n")
    process.signal(signal.SIGTERM)
    assert process.wait().signal == "SIGTERM"
    process = sandbox.spawn("yes")
    process.cancel()
    assert process.wait().status == "canceled"


def test_files_and_undo(sandbox, home):
    assert sandbox.write_file("a/b c", ALL_BYTES, mode=0o700).mode == "0700"
    assert sandbox.read_file("a/b c") == ALL_BYTES
    assert [(f.path, f.size) for f in sandbox.list_files("a")] == [("a/b c", 256)]
    assert sandbox.write_file("empty", "").size == 0
    sandbox.delete_file("empty")
    with pytest.raises(cs.NotFoundError):
        sandbox.read_file("empty")
    with pytest.raises(cs.RefusedError):
        sandbox.read_file(home / ".ssh/id_rsa")

    removal = sandbox.run("rm 'a/b c'")
    assert [change.path for change in sandbox.diff(removal)] == ["a/b c"]
    sandbox.undo(removal)
    assert Path("a/b c").read_bytes() == ALL_BYTES
    first = sandbox.run("touch one")
    sandbox.run("touch two")
    assert len(sandbox.diff(since=first)) == 2
    sandbox.undo(since=first)
    preview = sandbox.run("touch three", preview=True)
    assert os.listdir() == ["a"]
    sandbox.apply(preview)
    assert Path("three").exists()


def test_lasting_sandbox(sandbox, marker):
    with sandbox.start_sandbox("dev", publish={0: 18765}) as dev:
        dev.write_file("/tmp/site/index.html", "served")
        started = dev.run(f"sleep {marker} & python -m http.server -b 127.0.0.1 -d /tmp/site 18765 &")
        assert dev.run("curl -s --retry 30 --retry-delay 1 --retry-connrefused 127.0.0.1:18765").stdout == "served"
        port = sandbox.list_sandboxes()[0].publish[0].host
        with urllib.request.urlopen(f"http://127.0.0.1:{port}") as page:
            assert page.read() == b"served"
        assert dev.get_background(started).running
        assert is_running(marker)
    assert sandbox.list_sandboxes() == []
    assert not is_running(marker)


def test_secrets_reach_only_their_host(home):
    received = []

    class Recorder(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            received.append(self.headers["Authorization"])
            self.send_response(204)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            host = f"api.test:{server.server_port}"
            (home / "p.toml").write_text(f"[[secret]]\nname = 'TOKEN'\nhosts = ['{host}']\nplain_http = true\n")
            values = {"TOKEN": "fake-value-0123456789"}
            with Sandbox(policy=home / "p.toml", resolve="api.test=127.0.0.1", secret_values=values) as sandbox:
                result = sandbox.run(f'echo $TOKEN; curl -sS -H "Authorization: Bearer $TOKEN" http://{host}')
        finally:
            server.shutdown()
    assert received == ["Bearer fake-value-0123456789"], result.text
    assert result.stdout.strip() not in ("", values["TOKEN"])


def test_skills(home):
    with Sandbox(skills=home / "skills", on_approval=Person(False, True)) as sandbox:
        assert [skill.name for skill in sandbox.list_skills()] == ["greet"]
        assert sandbox.get_skill(home / "skills/greet").scripts == ["scripts/greet.py"]
        assert b"Greets" in sandbox.read_skill_file("greet", "SKILL.md")
        with pytest.raises(cs.RefusedError):
            sandbox.grant_skill("greet")
        with pytest.raises(cs.RefusedError) as refused:
            sandbox.run_script("greet", "greet.py")
        assert refused.value.gate == "grant"
        sandbox.grant_skill("greet")
        assert sandbox.run_script("greet", "greet.py", {"n": 2}).stdout == "['--n', '2'] work None\n"


def test_threads_share_a_sandbox(home):
    with Sandbox() as sandbox, ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda n: int(sandbox.run(f"echo {n}").stdout), range(18))) == list(range(18))
    with pytest.raises(cs.ClosedError):
        sandbox.run("true")


def test_keyboard_interrupt_ends_the_command(sandbox, marker):
    def interrupt():
        sandbox.run("until [ -e up ]; do sleep 0.02; done")
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        sandbox.run(f"sleep {marker} & touch up; wait")
    signal.signal(signal.SIGINT, previous)
    assert not is_running(marker)
    assert sandbox.run("true").exit_code == 0


async def test_task_cancellation_ends_the_command(home, marker):
    async with AsyncSandbox() as sandbox:
        task = asyncio.create_task(sandbox.run(f"sleep {marker}"))
        while not is_running(marker):
            assert not task.done()
            await asyncio.sleep(0.02)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert not is_running(marker)


def test_exit_ends_the_commands_and_a_fork_does_not(home, marker):
    program = f"""
import os, sys, cordon_sandbox as cs
sandbox = cs.Sandbox()
next(iter(sandbox.spawn("sleep {marker} & echo up; wait")))
if os.fork() == 0:
    try: sandbox.run("true")
    except cs.ClosedError: print("closed")
    sys.exit()
os.wait()
print(sandbox.run("echo open").stdout, end="")
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "closed\nopen\n"
    assert not is_running(marker)


def test_a_crash_gives_no_second_run(sandbox):
    process = sandbox.spawn("echo ran >>log; echo up; sleep 600")
    next(iter(process))
    sandbox._session.transport._child.kill()
    with pytest.raises(cs.ConnectionLostError):
        process.wait()
    with pytest.raises(cs.ConnectionLostError):
        sandbox.run("echo again >>log")
    assert Path("log").read_text() == "ran\n"


@pytest.mark.parametrize(
    ("script", "error"),
    [
        ("exec cordon rpc --protocol 999", cs.VersionMismatchError),
        ("""echo '{"id": 0, "event": "hello", "data": {"protocol": 2}}'; cat""", cs.VersionMismatchError),
        ("echo nonsense; cat", cs.ConnectionLostError),
        ("exit 3", cs.ConnectionLostError),
    ],
)
def test_a_wrong_binary_runs_nothing(home, script, error):
    (home / "other").write_text(f"#!/bin/sh\n{script}\n")
    (home / "other").chmod(0o755)
    with pytest.raises(error):
        Sandbox(binary=home / "other").run("touch ran")
    assert not Path("ran").exists()


def test_a_host_that_cannot_confine(sandbox):
    program = "import cordon_sandbox; cordon_sandbox.Sandbox().run('touch ran')"
    result = sandbox.run([sys.executable, "-c", program], env={"CORDON_HOME": "/tmp/inner"})
    assert "CannotConfineError" in result.stderr
    assert not Path("ran").exists()


def test_a_virtual_environment_in_the_workspace(home):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", ".venv"], check=True)
    site = Path(cs.__file__).parent.parent
    for installed in site.glob("cordon_sandbox*"):
        shutil.copytree(installed, ".venv" / installed.relative_to(sys.prefix))
    for name in ("cordon", "cordon-full"):
        shutil.copy(Path(sys.prefix, "bin", name), ".venv/bin")
    program = """
import sys, cordon_sandbox
with cordon_sandbox.Sandbox() as sandbox:
    print([sandbox.run(command).exit_code == 0 for command in sys.argv[1:]])
"""
    commands = ["touch .venv/bin/tool", "rm .venv/bin/cordon", "echo >>.venv/bin/cordon-full", "mv .venv/bin .venv/old"]
    commands += ["echo >>.venv/lib/*/site-packages/cordon_sandbox/_binary.py", "rm .venv/lib/*/site-packages/*/RECORD"]
    commands += ["mv .venv/lib .venv/old"]
    printed = subprocess.check_output([".venv/bin/python", "-c", program, *commands], text=True)
    assert printed == "[True, False, False, False, False, False, False]\n"
    assert Path(".venv/bin/cordon").read_bytes()[:4] == b"\x7fELF"
