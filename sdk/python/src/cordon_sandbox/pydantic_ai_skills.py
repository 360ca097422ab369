"""For pydantic-ai-skills: SkillsCapability("skills", script_executor=CordonScriptExecutor())."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any

from pydantic_ai import Tool
from pydantic_ai_skills import SkillScript

from . import AsyncSandbox, BadInputError, CordonError, Sandbox
from ._agent import ELEVATION_HELP, Agent, error_text, with_notes

__all__ = ["CordonScriptExecutor", "elevation_tool"]


class CordonScriptExecutor:
    """Takes the place of LocalSkillScriptExecutor, with its arguments, output, timeout and start directory."""

    def __init__(
        self,
        sandbox: Sandbox | AsyncSandbox | None = None,
        *,
        timeout: float = 30,
        env_vars: Mapping[str, Any] | None = None,
        context_env_vars_extractor: Callable[[Any], Mapping[str, Any] | None] | None = None,
    ) -> None:
        self._agent = Agent(sandbox)
        self._env = _variables(env_vars)
        self._env_from = context_env_vars_extractor
        self.timeout = timeout

    async def run(self, script: SkillScript, args: dict[str, Any] | None = None, ctx: Any | None = None) -> str:
        if script.uri is None:
            raise BadInputError(f"the script {script.name!r} is no file")
        options = self._agent.options(self.timeout)
        options["env"] = self._env | _variables(self._env_from(ctx) if self._env_from and ctx is not None else None)
        try:
            result = await self._agent.run_script(os.path.abspath(script.uri), _flags(args or {}), "script", options)
        except CordonError as error:
            return error_text(error)
        if result.status == "timed_out":
            raise TimeoutError(f"Script '{script.name}' timed out after {options['timeout']} seconds")

        output = result.stdout
        if result.stderr:
            output += f"\n\nStderr:\n{result.stderr}"
        if result.exit_code != 0:
            output += f"\n\nScript exited with code {result.exit_code}"
        return with_notes(output.strip() or "(no output)", result.notes)


def elevation_tool(sandbox: Sandbox | AsyncSandbox) -> Tool[Any]:
    """Lets the model ask for what was blocked. Without `on_approval`, it is a deferred tool that needs approval."""
    agent = Agent(sandbox)
    agent.offer_elevations()
    gated = agent.needs_framework_approval

    async def request_elevation(run_id: str, access: str, command: str, reason: str) -> str:
        return await agent.elevate(run_id, access, command, reason, approved=gated)

    return Tool(request_elevation, description=ELEVATION_HELP, requires_approval=gated)


def _variables(given: Mapping[str, Any] | None) -> dict[str, str]:
    return {str(name): str(value) for name, value in (given or {}).items() if name != "" and value is not None}


def _flags(args: Mapping[str, Any]) -> dict[str, Any]:
    """Prints values as that library does. They stay an object, so that a script's schema can check them."""
    flags = {}
    for name, value in args.items():
        if isinstance(value, list):
            value = [_printed(item) for item in value]
        elif isinstance(value, dict):
            value = str(value)
        flags["--" + name if name.startswith("-") else name] = value
    return flags


def _printed(item: object) -> object:
    return item if type(item) in (int, float) else str(item)
