"""For the OpenAI Agents SDK: Agent(name="coder", tools=[shell_tool(sandbox), elevation_tool(sandbox)])."""

from __future__ import annotations

from agents import (
    FunctionTool,
    ShellCallOutcome,
    ShellCommandOutput,
    ShellCommandRequest,
    ShellResult,
    ShellTool,
    function_tool,
)

from . import AsyncSandbox, CordonError, Sandbox
from ._agent import ELEVATION_HELP, Agent, error_text, with_notes

__all__ = ["CordonShellExecutor", "elevation_tool", "shell_tool"]


class CordonShellExecutor:
    """The executor of a ShellTool."""

    def __init__(self, sandbox: Sandbox | AsyncSandbox | None = None) -> None:
        self._agent = Agent(sandbox)

    async def __call__(self, request: ShellCommandRequest) -> ShellResult:
        action = request.data.action
        timeout = action.timeout_ms / 1000 if action.timeout_ms else None
        room = action.max_output_length // max(len(action.commands), 1) if action.max_output_length else None
        outputs = []
        for command in action.commands:
            outputs.append(await self._run(command, timeout, room))
            if outputs[-1].status == "timeout":
                break
        return ShellResult(output=outputs)

    async def _run(self, command: str, timeout: float | None, room: int | None) -> ShellCommandOutput:
        try:
            result = await self._agent.run(command, timeout)
        except CordonError as error:
            return ShellCommandOutput(stderr=error_text(error), outcome=ShellCallOutcome("exit", 126), command=command)
        stdout, stderr = result.stdout, result.stderr
        if room is not None:
            # The SDK cuts off the end, where the notes are.
            room = max(room - len("".join("\n" + note for note in result.notes)), 0)
            stderr = stderr[:room]
            stdout = stdout[: room - len(stderr)]
        timed_out = result.status == "timed_out"
        outcome = ShellCallOutcome("timeout") if timed_out else ShellCallOutcome("exit", result.exit_code)
        return ShellCommandOutput(stdout, with_notes(stderr, result.notes), outcome, command)


def shell_tool(sandbox: Sandbox | AsyncSandbox | None = None) -> ShellTool:
    """Its commands need no approval, since only an elevation leaves the policy."""
    return ShellTool(executor=CordonShellExecutor(sandbox))


def elevation_tool(sandbox: Sandbox | AsyncSandbox) -> FunctionTool:
    """Lets the model ask for what was blocked. Without `on_approval`, it interrupts the run for approval."""
    agent = Agent(sandbox)
    agent.offer_elevations()
    gated = agent.needs_framework_approval

    async def request_elevation(run_id: str, access: str, command: str, reason: str) -> str:
        return await agent.elevate(run_id, access, command, reason, approved=gated)

    return function_tool(request_elevation, description_override=ELEVATION_HELP, needs_approval=gated)
