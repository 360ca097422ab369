import os

from agent_framework import (
    Agent,
    BaseChatClient,
    ChatResponse,
    Content,
    FunctionInvocationLayer,
    Message,
    SkillsProvider,
)
from agent_framework_tools.shell import ShellExecutor
from conftest import Person, offered

from cordon_sandbox import AsyncSandbox
from cordon_sandbox.agent_framework import CordonScriptRunner, CordonShellExecutor, elevation_tool


class Scripted(FunctionInvocationLayer, BaseChatClient):
    """Makes one call, asks for an elevation if one is offered, and repeats what it was last told."""

    def __init__(self, tool, **arguments):
        super().__init__()
        self.first = (tool, arguments)

    async def _inner_get_response(self, *, messages, **_):
        told = [str(c.result) for message in messages for c in message.contents if c.type == "function_result"]
        if told and "call request_elevation" not in told[-1]:
            return ChatResponse(messages=[Message("assistant", [told[-1]])])
        name, arguments = ("request_elevation", offered(told[-1])) if told else self.first
        call = Content.from_function_call(os.urandom(4).hex(), name, arguments=arguments)
        return ChatResponse(messages=[Message("assistant", [call])])


async def test_a_command_needs_no_approval(home):
    async with CordonShellExecutor() as shell:
        assert isinstance(shell, ShellExecutor)
        agent = Agent(Scripted("run_shell", command="echo hi"), tools=[shell.as_function()])
        assert (await agent.run("go")).text == "hi\n\nexit_code: 0"
        assert "a person can run: cordon elevate" in (await shell.run("touch ~/out")).stderr
        assert (await shell.run("sleep 600", timeout=0.1)).timed_out


async def test_an_elevation_needs_the_frameworks_approval(home):
    async with AsyncSandbox() as sandbox:
        tools = [CordonShellExecutor(sandbox).as_function(), elevation_tool(sandbox)]
        agent = Agent(Scripted("run_shell", command="touch ~/out"), tools=tools)
        for answer in (False, True):
            session = agent.create_session()
            (request,) = (await agent.run("go", session=session)).user_input_requests
            assert request.function_call.parse_arguments()["access"] == f"write {home}/out"
            await agent.run(Message("user", [request.to_function_approval_response(answer)]), session=session)
            assert (home / "out").exists() == answer


async def test_a_skills_script(home):
    async with AsyncSandbox(on_approval=Person(True, False, True)) as sandbox:
        runner = CordonScriptRunner(sandbox)
        skills = SkillsProvider.from_paths(
            home / "skills", script_runner=runner, disable_run_skill_script_approval=True
        )
        call = {"skill_name": "greet", "script_name": "scripts/greet.py", "args": ["--to", f"{home}/out"]}
        agent = Agent(Scripted("run_skill_script", **call), context_providers=[skills], tools=[elevation_tool(sandbox)])
        assert "refused at the approval gate" in (await agent.run("go")).text
        assert not (home / "out").exists()
        assert "work None" in (await agent.run("go")).text
    assert (home / "out").read_text() == "from the script"
