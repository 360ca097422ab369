import contextlib

from agents import Agent, ModelBehaviorError, Runner
from agents.testing import ScriptedModel, assistant_message, function_call
from conftest import offered
from openai.types.responses import ResponseFunctionShellToolCall

from cordon_sandbox import AsyncSandbox
from cordon_sandbox.openai_agents import elevation_tool, shell_tool


async def run_shell(sandbox, *commands, **action):
    """Returns the outputs that the model was sent."""
    action = {"commands": list(commands), **action}
    call = ResponseFunctionShellToolCall(id="s", call_id="s", type="shell_call", status="completed", action=action)
    model = ScriptedModel([[call], [assistant_message("done")]])
    await Runner.run(Agent(name="coder", model=model, tools=[shell_tool(sandbox)]), "go")
    return model.last_call.input[-1]["output"]


async def ask(tool, arguments, answer):
    """Returns what the model was told after a person's answer."""
    model = ScriptedModel([[function_call("request_elevation", arguments, call_id="e")], [assistant_message("done")]])
    agent = Agent(name="coder", model=model, tools=[tool])
    paused = await Runner.run(agent, "go")
    (interruption,) = paused.interruptions
    state = paused.to_state()
    (state.approve if answer else state.reject)(interruption)
    await Runner.run(agent, state)
    return model.last_call.input[-1]["output"]


async def test_commands(home):
    first, script = await run_shell(None, "echo hi; exit 2", "python ~/skills/greet/scripts/greet.py")
    assert (first["stdout"], first["outcome"]["exit_code"], script["stdout"]) == ("hi\n", 2, "[] work None\n")
    (slow,) = await run_shell(None, "sleep 600", "touch ran", timeout_ms=100)
    assert slow["outcome"]["type"] == "timeout"
    (long,) = await run_shell(None, "seq 9999; touch ~/out", max_output_length=1000)
    assert f"[blocked] write {home}/out" in long["stderr"]


async def test_a_model_cannot_lengthen_the_timeout(home):
    (home / "policy.toml").write_text("limits.timeout = '100ms'\n")
    for sandbox in (AsyncSandbox(timeout=0.1), AsyncSandbox(policy=home / "policy.toml")):
        (slow,) = await run_shell(sandbox, "sleep 20", timeout_ms=600_000)
        assert slow["outcome"]["type"] == "timeout"


async def test_a_second_elevation_shows_both_grants(home):
    async with AsyncSandbox() as sandbox:
        tool = elevation_tool(sandbox)
        (blocked,) = await run_shell(sandbox, "touch ~/one && touch ~/two")
        second = offered(await ask(tool, offered(blocked["stderr"]), True))
        assert second["access"] == f"write {home}/one; write {home}/two"
        assert await ask(tool, second, True) == "[no output]"
        assert (home / "two").exists()


async def test_an_elevation_grants_only_what_the_person_saw(home):
    async with AsyncSandbox() as sandbox:
        tool = elevation_tool(sandbox)
        (blocked,) = await run_shell(sandbox, "touch ~/out")
        arguments = offered(blocked["stderr"])
        await ask(tool, arguments, False)
        for untrue in ({"access": "read README.md"}, {"command": "ls"}, {"run_id": "other"}):
            assert "[refused]" in await ask(tool, arguments | untrue, True)
        assert not (home / "out").exists()
        assert await ask(tool, arguments, True) == "[no output]"
        assert (home / "out").exists()


async def test_a_path_cannot_pass_for_other_text(home):
    async with AsyncSandbox() as sandbox:
        tool = elevation_tool(sandbox)
        (blocked,) = await run_shell(sandbox, "touch ~/'a; read b\u202e'")
        arguments = offered(blocked["stderr"])
        assert arguments["access"] == f"write {home}/a%3B%20read%20b%E2%80%AE"
        assert await ask(tool, arguments, True) == "[no output]"


async def test_a_yes_does_not_count_for_a_later_call_with_the_same_id(home):
    async with AsyncSandbox() as sandbox:
        tool = elevation_tool(sandbox)
        blocked = await run_shell(sandbox, "touch ~/one", "touch ~/two")
        calls = [[function_call("request_elevation", offered(one["stderr"]), call_id="e")] for one in blocked]
        agent = Agent(name="coder", model=ScriptedModel([*calls, [assistant_message("done")]]), tools=[tool])
        paused = await Runner.run(agent, "go")
        state = paused.to_state()
        state.approve(paused.interruptions[0])
        with contextlib.suppress(ModelBehaviorError):
            await Runner.run(agent, state)
        assert [(home / name).exists() for name in ("one", "two")] == [True, False]
