"""Each test has a new home, with a workspace and a skill in it. scripts/sdk-python runs them against a wheel."""

import contextlib
import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from cordon_sandbox import Sandbox

os.environ.update(
    OPENAI_AGENTS_DISABLE_TRACING="1",
    LANGSMITH_TRACING="false",
    LANGCHAIN_TRACING_V2="false",
    OTEL_SDK_DISABLED="true",
    AGENT_FRAMEWORK_USER_AGENT_DISABLED="true",
    OPENSANDBOX_DISABLE_METRICS="1",
)

SCRIPT = """import os, sys, time
print(sys.argv[1:], os.path.basename(os.getcwd()), os.environ.get("WHO"))
if "--fail" in sys.argv:
    sys.exit("it failed")
if "--sleep" in sys.argv:
    time.sleep(600)
if "--to" in sys.argv:
    open(sys.argv[-1], "w").write("from the script")
"""


@contextlib.contextmanager
def new_home(directory):
    skill = directory / "skills" / "greet"
    (skill / "scripts").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: greet\ndescription: Greets.\n---\nRun scripts/greet.py.\n")
    (skill / "scripts" / "greet.py").write_text(SCRIPT)
    (directory / ".ssh").mkdir()
    (directory / ".ssh" / "id_rsa").write_text("fake key")
    (directory / "work").mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(directory))
        patch.chdir(directory / "work")
        yield directory


@pytest.fixture
def home(tmp_path_factory):
    with new_home(tmp_path_factory.mktemp("h")) as directory:
        yield directory


@pytest.fixture
def sandbox(home):
    with Sandbox() as sandbox:
        yield sandbox


def cordon(*args):
    return subprocess.run(["cordon", *map(str, args)], check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


@pytest.fixture
def server(home):
    """Yields the url of a `cordon serve`, an approver's token and the process."""
    token = cordon("token", "create", "--tenant", "acme", "--role", "approver")
    command = ["cordon", "serve", "--listen", "127.0.0.1:0", "--image", "python", "--log-level", "info"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(found[0] for line in process.stderr if (found := re.search(r"http://127\.0\.0\.1:\d+", line)))
            yield url, token, process
        finally:
            process.terminate()
            process.communicate()


def is_running(marker):
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if path.read_bytes() == f"sleep\0{marker}\0".encode():
                return True
    return False


@pytest.fixture
def marker():
    """A long time for `sleep` that no other process has."""
    return 10**6 + int.from_bytes(os.urandom(3), "big")


class Person:
    """An approval callback that gives these answers in turn."""

    def __init__(self, *answers):
        self.answers = list(answers)
        self.asked = []

    def __call__(self, approval):
        self.asked.append(approval)
        return self.answers.pop(0)


def offered(text):
    """Returns the arguments that a model would copy from a blocked result."""
    assert "call request_elevation" in text
    return {
        **json.loads(re.search(r"\[request_elevation takes (\{.*\})\]", text)[1]),
        "reason": "the report goes there",
    }
