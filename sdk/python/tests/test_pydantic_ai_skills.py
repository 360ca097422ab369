import pytest
from conftest import Person, cordon, offered
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai_skills import LocalSkillScriptExecutor, SkillsCapability
from pydantic_ai_skills.local import FileBasedSkillScript

from cordon_sandbox import AsyncSandbox
from cordon_sandbox.pydantic_ai_skills import CordonScriptExecutor, elevation_tool


def agent_for(sandbox, home):
    """Its model runs the script, asks for an elevation if one is offered, and repeats what it was last told."""

    def model(messages, _):
        if len(messages) == 1:
            call = {"skill_name": "greet", "script_name": "scripts/greet.py", "args": {"to": str(home / "out")}}
            return ModelResponse([ToolCallPart("run_skill_script", call)])
        told = messages[-1].parts[0].content
        if "request_elevation" in told:
            return ModelResponse([ToolCallPart("request_elevation", offered(told))])
        return ModelResponse([TextPart(told)])

    skills = SkillsCapability(home / "skills", script_executor=CordonScriptExecutor(sandbox), require_loaded=False)
    tools = [elevation_tool(sandbox)]
    return Agent(FunctionModel(model), capabilities=[skills], tools=tools, output_type=[str, DeferredToolRequests])


async def test_it_answers_as_the_local_executor_does(home):
    script = FileBasedSkillScript(name="greet.py", uri=str(home / "skills/greet/scripts/greet.py"))
    settings = {"env_vars": {"WHO": "all"}, "context_env_vars_extractor": lambda ctx: {"WHO": ctx}}
    ours, theirs = CordonScriptExecutor(**settings), LocalSkillScriptExecutor(**settings)
    assert "cordon skill grant" in await ours.run(script)
    cordon("skill", "grant", "greet", "--skills", home / "skills", "--yes")
    odd = {
        "a": "x y",
        "n": 1.0,
        "on": True,
        "off": False,
        "no": None,
        "l": [1, True, None, [2]],
        "d": {"k": 1},
        "-v": "",
    }
    for args, ctx in [(None, None), (odd, "me"), ({"fail": True}, None)]:
        assert await ours.run(script, args, ctx) == await theirs.run(script, args, ctx)
    assert ours.timeout == theirs.timeout
    ours.timeout = 0.2
    with pytest.raises(TimeoutError):
        await ours.run(script, {"sleep": True})


async def test_the_callback_grants_and_elevates(home):
    person = Person(False, True, False, True)
    async with AsyncSandbox(on_approval=person) as sandbox:
        agent = agent_for(sandbox, home)
        assert "not granted" in (await agent.run("go")).output
        assert "refused at the approval gate" in (await agent.run("go")).output
        assert not (home / "out").exists()
        assert "--to" in (await agent.run("go")).output
    assert (home / "out").read_text() == "from the script"
    assert [approval.skill_grant is not None for approval in person.asked] == [True, True, False, False]


async def test_the_frameworks_approval(home):
    cordon("skill", "grant", "greet", "--skills", home / "skills", "--yes")
    async with AsyncSandbox() as sandbox:
        agent = agent_for(sandbox, home)
        for answer in (False, True):
            paused = await agent.run("go")
            (call,) = paused.output.approvals
            assert call.args["access"] == f"write {home}/out"
            answers = DeferredToolResults(approvals={call.tool_call_id: answer})
            await agent.run(message_history=paused.all_messages(), deferred_tool_results=answers)
            assert (home / "out").exists() == answer


async def test_a_skill_that_is_gone_is_text_for_the_model(home):
    (home / "skills/greet/SKILL.md").unlink()
    script = FileBasedSkillScript(name="greet.py", uri=str(home / "skills/greet/scripts/greet.py"))
    assert "is in no skill" in await CordonScriptExecutor().run(script)
