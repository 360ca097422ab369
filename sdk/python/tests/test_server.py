from pathlib import Path

import pytest
from pydantic_ai_skills.local import FileBasedSkillScript
from pydantic_ai_skills.sandboxes.opensandbox import OpenSandboxScriptExecutor

import cordon_sandbox as cs


def test_a_server_in_place_of_this_host(server):
    url, token, _ = server
    with cs.Sandbox("app", url=url, token=token) as sandbox:
        assert sandbox.write_file("a b/ü?.bin", b"\xff\0", mode=0o700).size == 2
        assert not Path("a b").exists()
        assert sandbox.read_file("a b/ü?.bin") == b"\xff\0"
        assert [f.path for f in sandbox.list_files()] == ["a b"]
        assert b"".join(chunk.data for chunk in sandbox.spawn("cat a*/* -", stdin=b"\xfe")) == b"\xff\0\xfe"
        assert len(sandbox.spawn("seq 100000").wait().stdout.split()) == 100000

        seen = []
        result = sandbox.run("echo x | tee made >.envrc; echo out", on_denial=seen.append)
        assert (result.stdout, result.restricted, seen[0].op) == ("out\n", True, "write")
        sandbox.undo(sandbox.run("rm -r a*"))
        sandbox.delete_file("a b/ü?.bin")
        with pytest.raises(cs.NotFoundError):
            sandbox.read_file("a b/ü?.bin")

        sandbox.put_secret("TOKEN", "fake-value-0123456789", hosts="api.test:443")
        assert sandbox.run("echo $TOKEN", secrets="TOKEN").stdout.strip() not in ("", "fake-value-0123456789")
        sandbox.delete_secret("TOKEN")
        with sandbox.start_sandbox() as lasting:
            assert lasting.run("sleep 600 &").left == "running"
        process = sandbox.spawn("yes")
        next(iter(process))
        process.cancel()
        assert process.wait().status == "canceled"
        with pytest.raises(cs.BadInputError, match="server"):
            sandbox.run("true", allow_write="/")


async def test_a_server_that_refuses_or_goes_away(server):
    url, token, child = server
    with pytest.raises(cs.CordonError) as refused:
        await cs.AsyncSandbox(url=url, token="wrong").run("true")
    assert refused.value.kind == "unauthorized"
    async with cs.AsyncSandbox(url=url, token=token) as sandbox:
        process = await sandbox.spawn("sleep 600")
        child.kill()
        child.wait()
        with pytest.raises(cs.ConnectionLostError):
            await process.wait()
        with pytest.raises(cs.UnavailableError):
            await sandbox.run("true")


async def test_the_opensandbox_executor_of_pydantic_ai_skills(server, home, monkeypatch):
    url, token, _ = server
    monkeypatch.setenv("OPEN_SANDBOX_DOMAIN", url.removeprefix("http://"))
    monkeypatch.setenv("OPEN_SANDBOX_API_KEY", token)
    skill = home / "skills/greet"
    script = FileBasedSkillScript(name="scripts/greet.py", uri=str(skill / "scripts/greet.py"), skill_root=str(skill))
    executor = OpenSandboxScriptExecutor("python", env_vars={"WHO": "me"})
    assert await executor.run(script, {"name": "a b"}) == "['--name', 'a b'] scripts me"
    assert (await executor.run(script, {"fail": True})).endswith("Script exited with code 1")
