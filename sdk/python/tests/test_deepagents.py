import os

import pytest
from conftest import Person, offered
from deepagents import create_deep_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from cordon_sandbox import BadInputError, RefusedError, Sandbox
from cordon_sandbox.deepagents import CordonBackend, elevation_tool


class Scripted(BaseChatModel):
    """Makes one call, asks for an elevation if one is offered, and repeats what it was last told."""

    first: tuple

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *_, **__):
        told = messages[-1].text if messages[-1].type == "tool" else None
        if told is not None and "call request_elevation" not in told:
            return ChatResult(generations=[ChatGeneration(message=AIMessage(told))])
        name, args = self.first if told is None else ("request_elevation", offered(told))
        message = AIMessage("", tool_calls=[{"name": name, "args": args, "id": os.urandom(4).hex()}])
        return ChatResult(generations=[ChatGeneration(message=message)])


def call(sandbox, tool, **args):
    model = Scripted(first=(tool, args))
    agent = create_deep_agent(model, backend=CordonBackend(sandbox), tools=[elevation_tool(sandbox)])
    return agent.invoke({"messages": ["go"]})["messages"][-1].text


def test_an_agent(home):
    with Sandbox(on_approval=Person(False, True)) as sandbox:
        assert "[] work None" in call(sandbox, "execute", command="python ~/skills/greet/scripts/greet.py")
        assert f"[blocked] read {home}/.ssh/id_rsa" in call(sandbox, "read_file", file_path=f"{home}/.ssh/id_rsa")
        assert "blocked" in call(sandbox, "write_file", file_path=f"{home}/out", content="x")
        assert "refused at the approval gate" in call(sandbox, "execute", command="touch ~/out")
        assert not (home / "out").exists()
        call(sandbox, "execute", command="touch ~/out")
        assert (home / "out").exists()


async def test_file_tools_name_what_was_blocked(home):
    backend = CordonBackend()
    assert "[blocked]" in (await backend.aread(f"{home}/.ssh/id_rsa")).error
    assert "[blocked]" in backend.ls(f"{home}/.ssh").error
    assert backend.ls(f"{home}/work").error is None


def test_file_tools_cannot_get_around_the_sandboxs_options(home):
    kept = home / "work" / "kept"
    with Sandbox() as sandbox:
        call(sandbox, "write_file", file_path=str(kept), content="x")
    with Sandbox(read_only=True) as sandbox:
        assert "blocked" in call(sandbox, "write_file", file_path=f"{home}/work/new", content="x")
        with pytest.raises(RefusedError):
            sandbox.delete_file(kept)
        assert sandbox.read_file(kept) == b"x"
    assert os.listdir() == ["kept"]
    for option in ("preview", "scratch"):
        with pytest.raises(BadInputError, match=option):
            CordonBackend(Sandbox(**{option: True}))
