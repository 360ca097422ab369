"""For Microsoft Agent Framework: a shell executor and a skill script runner."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from agent_framework import FileSkill, FileSkillScript, FunctionTool, tool
from agent_framework_tools.shell import ShellResult

from . import AsyncSandbox, CordonError, Sandbox
from ._agent import ELEVATION_HELP, Agent, error_text, with_notes

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["CordonScriptRunner", "CordonShellExecutor", "elevation_tool"]

_SHELL_HELP = (
    "Runs a bash command in a sandbox. Each call starts a new shell in the workspace. "
    "If the sandbox blocks something, the result says what to do next."
)


class CordonShellExecutor:
    """A ShellExecutor whose commands need no approval, since only an elevation leaves the policy."""

    def __init__(self, sandbox: Sandbox | AsyncSandbox | None = None) -> None:
        self._agent = Agent(sandbox)
        self._owns_sandbox = sandbox is None

    async def start(self) -> None:
        await self._agent.sandbox._connect()

    async def close(self) -> None:
        """Leaves open a sandbox that you gave it."""
        if self._owns_sandbox:
            await self._agent.sandbox.close()

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *exc: object) -> None:
        await self.close()

    async def run(self, command: str, *, timeout: float | None = None) -> ShellResult:
        try:
            result = await self._agent.run(command, timeout)
        except CordonError as error:
            return ShellResult(stdout="", stderr=error_text(error), exit_code=126, duration_ms=0)
        return ShellResult(
            stdout=result.stdout,
            stderr=with_notes(result.stderr, result.notes),
            exit_code=result.exit_code,
            duration_ms=result.usage.wall_ms,
            truncated=result.truncated,
            timed_out=result.status == "timed_out",
        )

    def as_function(self, *, name: str = "run_shell", description: str = _SHELL_HELP) -> FunctionTool:
        async def run_shell(command: str) -> str:
            return (await self.run(command)).format_for_model()

        return tool(run_shell, name=name, description=description, approval_mode="never_require")


class CordonScriptRunner:
    """The `script_runner` of a SkillsProvider. Scripts start in the workspace, unless the skill says otherwise."""

    def __init__(self, sandbox: Sandbox | AsyncSandbox | None = None) -> None:
        self._agent = Agent(sandbox)

    async def __call__(
        self, skill: FileSkill, script: FileSkillScript, args: dict[str, Any] | list[str] | None = None
    ) -> str:
        try:
            return (await self._agent.run_script(script.full_path, args, None, self._agent.options())).text
        except CordonError as error:
            return error_text(error)


def elevation_tool(sandbox: Sandbox | AsyncSandbox) -> FunctionTool:
    """Lets the model ask for what was blocked. Without `on_approval`, it needs the framework's approval."""
    agent = Agent(sandbox)
    agent.offer_elevations()
    gated = agent.needs_framework_approval

    async def request_elevation(run_id: str, access: str, command: str, reason: str) -> str:
        return await agent.elevate(run_id, access, command, reason, approved=gated)

    return tool(
        request_elevation, description=ELEVATION_HELP, approval_mode="always_require" if gated else "never_require"
    )
