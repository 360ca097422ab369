"""For deepagents: create_deep_agent(backend=CordonBackend())."""

from __future__ import annotations

import asyncio
import functools
import os
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any, TypeVar

from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
from deepagents.backends.sandbox import BaseSandbox
from langchain_core.tools import BaseTool, StructuredTool

from . import BadInputError, CordonError, Result, Sandbox
from ._agent import ELEVATION_HELP, Agent, error_text, with_notes

__all__ = ["CordonBackend", "elevation_tool"]

_FILE_ERRORS = {"not_found": "file_not_found", "is_directory": "is_directory", "permission_denied": "permission_denied"}

# The file tools parse their commands' output, so what was blocked is kept apart while one runs.
_blocked: ContextVar[list[str] | None] = ContextVar("cordon_blocked", default=None)

T = TypeVar("T")


def _file_tool(method: Callable[..., T]) -> Callable[..., T]:
    @functools.wraps(method)
    def explained(*args: Any, **kwargs: Any) -> T:
        token = _blocked.set([])
        try:
            return _explain(method(*args, **kwargs))
        finally:
            _blocked.reset(token)

    return explained


def _async_file_tool(method: Callable[..., Coroutine[Any, Any, T]]) -> Callable[..., Coroutine[Any, Any, T]]:
    @functools.wraps(method)
    async def explained(*args: Any, **kwargs: Any) -> T:
        token = _blocked.set([])
        try:
            return _explain(await method(*args, **kwargs))
        finally:
            _blocked.reset(token)

    return explained


def _explain(outcome: T) -> T:
    """Puts the denials in the error of a file tool that failed, or that found nothing."""
    blocked = _blocked.get()
    fields = vars(outcome)
    if blocked and (fields["error"] or [] in (fields.get("entries"), fields.get("matches"))):
        advice = "[do without it, or try it with execute, whose result says how to ask for access]"
        fields["error"] = with_notes(fields["error"] or "", [*blocked, advice])
    return outcome


class CordonBackend(BaseSandbox):
    """Runs commands and file tools confined, with the host's own paths."""

    ls, als = _file_tool(BaseSandbox.ls), _async_file_tool(BaseSandbox.als)
    read, aread = _file_tool(BaseSandbox.read), _async_file_tool(BaseSandbox.aread)
    write, awrite = _file_tool(BaseSandbox.write), _async_file_tool(BaseSandbox.awrite)
    edit, aedit = _file_tool(BaseSandbox.edit), _async_file_tool(BaseSandbox.aedit)
    grep, agrep = _file_tool(BaseSandbox.grep), _async_file_tool(BaseSandbox.agrep)
    glob, aglob = _file_tool(BaseSandbox.glob), _async_file_tool(BaseSandbox.aglob)
    if hasattr(BaseSandbox, "delete"):  # since deepagents 0.7
        delete = _file_tool(BaseSandbox.delete)

    def __init__(self, sandbox: Sandbox | None = None) -> None:
        self._sandbox = Sandbox() if sandbox is None else sandbox._view(Sandbox)
        if not self._sandbox._session.is_local:
            raise BadInputError("deepagents uses absolute paths, which a server does not take", "leave out url")
        if self._sandbox._defaults.get("preview") or self._sandbox._defaults.get("scratch"):
            raise BadInputError("the file tools would change the real workspace", "leave out preview and scratch")
        self._agent = Agent(self._sandbox)
        self._id = "cordon-" + os.urandom(6).hex()

    @property
    def id(self) -> str:
        return self._id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        options = self._agent.options(timeout, default=120)
        options["merge_output"] = True
        try:
            return _response(self._agent.noted(self._sandbox.run(command, **options), command, merge_output=True))
        except CordonError as error:
            return ExecuteResponse(output=error_text(error), exit_code=126)

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        try:
            return _response(await self._agent.run(command, timeout, merge_output=True))
        except CordonError as error:
            return ExecuteResponse(output=error_text(error), exit_code=126)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [self._upload(path, content) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [self._download(path) for path in paths]

    def _upload(self, path: str, content: bytes) -> FileUploadResponse:
        if not os.path.isabs(path):
            return FileUploadResponse(path, error="invalid_path")
        try:
            self._sandbox.write_file(path, content)
        except CordonError as error:
            return FileUploadResponse(path, error=_file_error(error))
        return FileUploadResponse(path)

    def _download(self, path: str) -> FileDownloadResponse:
        if not os.path.isabs(path):
            return FileDownloadResponse(path, error="invalid_path")
        try:
            return FileDownloadResponse(path, content=self._sandbox.read_file(path))
        except CordonError as error:
            return FileDownloadResponse(path, error=_file_error(error))


def elevation_tool(sandbox: Sandbox) -> BaseTool:
    """Lets the model ask for what was blocked. `on_approval` decides, or else a person with `cordon approve`."""
    agent = Agent(sandbox)
    agent.offer_elevations()

    async def elevate(run_id: str, access: str, command: str, reason: str) -> str:
        return await agent.elevate(run_id, access, command, reason, approved=False)

    def request_elevation(run_id: str, access: str, command: str, reason: str) -> str:
        with ThreadPoolExecutor(1) as pool:  # this thread may have a loop already
            return pool.submit(asyncio.run, elevate(run_id, access, command, reason)).result()

    return StructuredTool.from_function(request_elevation, elevate, description=ELEVATION_HELP)


def _response(result: Result) -> ExecuteResponse:
    output = result.stdout + result.stderr
    blocked = _blocked.get()
    if blocked is None or result.status != "exited":
        output = with_notes(output, result.notes)
    else:
        blocked += [note for note in result.notes if note.startswith("[blocked]")]
    return ExecuteResponse(output=output, exit_code=result.exit_code, truncated=result.truncated)


def _file_error(error: CordonError) -> str:
    return _FILE_ERRORS.get(error.kind) or error_text(error)
