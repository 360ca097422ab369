"""The sandbox and its processes. generate.py derives the blocking classes from the others."""

from __future__ import annotations

import base64
import contextlib
import dataclasses
import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from . import _wait_async as wait
from ._call import Call
from ._decode import decode
from ._options import Chunk, Request, RunOptions, Strings, StrPath, answer_body, present, strings, to_bytes
from ._session import Base, Session, id_of
from .errors import ClosedError, ConnectionLostError, NotFoundError
from .types import (
    Approval,
    Background,
    Change,
    Denial,
    File,
    KeptPreview,
    Result,
    SandboxInfo,
    Skill,
    SkillContents,
    SkillGrant,
)

if TYPE_CHECKING:
    from signal import Signals

    from typing_extensions import Self, Unpack

_WINDOW = 1 << 20
_CANCEL_SECONDS = 10


class AsyncSandbox(Base):
    """Runs commands confined. Threads and tasks can share one."""

    async def __aenter__(self) -> Self:
        await self._connect()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Ends all its commands. Closing a lasting sandbox stops that one alone."""
        if not self.name:
            await wait.blocking(self._session.transport.close)
            return
        with contextlib.suppress(NotFoundError, ClosedError, ConnectionLostError):  # it has ended
            await self._call(self._request("stopSandbox", params={"name": self.name}))

    async def run(
        self,
        command: Strings,
        *,
        cwd: StrPath | None = None,
        stdin: str | bytes | None = None,
        **options: Unpack[RunOptions],
    ) -> Result:
        """Runs shell text, or a program and its arguments. An exit code, a timeout and a denial are results."""
        return decode(Result, await self._call(self._command(command, cwd, stdin, options)))

    async def spawn(
        self,
        command: Strings,
        *,
        cwd: StrPath | None = None,
        stdin: str | bytes | None = None,
        open_input: bool = False,
        **options: Unpack[RunOptions],
    ) -> AsyncProcess:
        """Returns once the command has started. With `open_input`, you can write to it."""
        request = self._command(command, cwd, stdin, options)
        request.options |= present({"stream": True, "window": _WINDOW, "open_input": open_input})
        call = await self._start(request)
        await _next_chunk(call, lambda: call.run_id)
        if not call.run_id:
            call.outcome()
        return AsyncProcess(self._session, call)

    async def elevate(
        self,
        run: Result | str,
        *,
        reason: str = "",
        keep: bool = False,
        stdin: str | bytes | None = None,
        **options: Unpack[RunOptions],
    ) -> Result:
        """Asks for what a run was denied, and runs it again. Its changes are undone first, unless `keep` is set."""
        for name in options.keys() - {"on_approval", "on_denial", "merge_output", "model_text"}:
            raise TypeError(f"an elevation repeats the run as it was, so it takes no {name}")
        request = self._request("elevate", options, params={"id": id_of(run)}, body={"reason": reason, "keep": keep})
        return decode(Result, await self._call(request.with_streams(stdin)))

    async def read_file(self, path: StrPath) -> bytes:
        """Reads a file as a command would."""
        request = self._on_file("getFile", path=path)
        request.options["stream"] = True
        process = AsyncProcess(self._session, await self._start(request))
        return b"".join([chunk.data async for chunk in process if chunk.stream == "stdout"])

    async def write_file(self, path: StrPath, content: str | bytes, *, mode: int | None = None) -> File:
        """Writes a file as a command would, and makes the directories above it."""
        request = self._on_file("putFile", path=path, mode="" if mode is None else f"{mode:04o}")
        request.input = to_bytes(content)
        return decode(File, await self._call(request))

    async def list_files(self, directory: StrPath = "") -> list[File]:
        return decode(list[File], await self._call(self._on_file("listFiles", dir=directory)))

    async def delete_file(self, path: StrPath) -> None:
        """Removes a file, a symlink or an empty directory."""
        await self._call(self._on_file("deleteFile", path=path))

    async def start_sandbox(
        self,
        name: str = "",
        *,
        publish: Mapping[int, int] | None = None,
        idle: float = 0,
        lifetime: float = 0,
        image: str = "",
    ) -> Self:
        """Returns a lasting sandbox, whose runs share /tmp, the loopback and background processes.

        `publish` maps the host's ports to those inside. The host's port 0 picks a free one.
        """
        name = name or "py-" + os.urandom(6).hex()
        body = {"name": name, "idle_seconds": idle, "lifetime_seconds": lifetime, "image": image}
        ports = [{"host": host, "inside": inside} for host, inside in (publish or {}).items()]
        await self._call(self._request("startSandbox", body=body, options={"publish": ports}))
        return self._view(type(self), name)

    async def list_sandboxes(self) -> list[SandboxInfo]:
        return decode(list[SandboxInfo], await self._call(self._request("listSandboxes")))

    async def get_background(self, run: Result | str) -> Background:
        """Returns the output and denials of what a run left in a lasting sandbox."""
        return decode(Background, await self._call(self._request("getBackground", params={"id": id_of(run)})))

    async def stop_background(self, run: Result | str) -> Background:
        return decode(Background, await self._call(self._request("stopBackground", params={"id": id_of(run)})))

    async def list_skills(self) -> list[Skill]:
        return decode(list[Skill], await self._call(self._request("listSkills")))

    async def get_skill(self, skill: StrPath) -> SkillContents:
        """Takes a skill's name, or a path in it, as the other methods for skills do."""
        return decode(SkillContents, await self._call(self._on_skill("getSkill", skill)))

    async def list_skill_files(self, skill: StrPath) -> list[str]:
        return decode(list[str], await self._call(self._on_skill("listSkillFiles", skill)))

    async def read_skill_file(self, skill: StrPath, path: str) -> bytes:
        content = await self._call(self._on_skill("getSkillFile", skill, path=path))
        return base64.b64decode(content.get("base64", ""))

    async def review_skill(self, skill: StrPath, script: str = "") -> SkillGrant:
        """Returns what a grant would allow."""
        return decode(SkillGrant, await self._call(self._on_skill("reviewSkill", skill, script=script)))

    async def grant_skill(
        self, skill: StrPath, script: str = "", *, digest: str = "", for_seconds: float = 0
    ) -> SkillGrant:
        """Grants the skill's exact files if `on_approval` says yes. A server goes by the token's role."""
        digest = digest or (await self.review_skill(skill, script)).digest
        request = self._on_skill("grantSkill", skill)
        request.body = present({"digest": digest, "script": script, "for_seconds": for_seconds})
        return decode(SkillGrant, await self._call(request))

    async def run_script(
        self,
        skill: StrPath,
        script: StrPath,
        args: Sequence[Any] | Mapping[str, Any] | None = None,
        *,
        cwd: Literal["workspace", "skill", "script"] | None = None,
        stdin: str | bytes | None = None,
        **options: Unpack[RunOptions],
    ) -> Result:
        """Runs a script of a granted skill. A mapping becomes flags."""
        request = self._on_skill("runScript", skill, options)
        request.body = present({"script": os.fspath(script), "dir": cwd})
        if args is not None:
            request.body["args"] = dict(args) if isinstance(args, Mapping) else args
        return decode(Result, await self._call(request.with_placement(self.name).with_streams(stdin)))

    async def put_secret(self, name: str, value: str, *, hosts: Strings, requests: Strings = ()) -> None:
        """Stores a secret on a server. On this host, give `secret_values` instead."""
        body = {"value": value, "hosts": strings(hosts), "requests": strings(requests)}
        await self._call(self._request("putSecret", params={"name": name}, body=body))

    async def delete_secret(self, name: str) -> None:
        await self._call(self._request("deleteSecret", params={"name": name}))

    async def diff(self, run: Result | str | None = None, *, since: Result | str | None = None) -> list[Change]:
        """Returns the changes of a run, or of all since a run or an RFC 3339 time."""
        return decode(list[Change], await self._call(self._on_changes("diff", "diffSpan", run, since)))

    async def undo(self, run: Result | str | None = None, *, since: Result | str | None = None) -> KeptPreview:
        return decode(KeptPreview, await self._call(self._on_changes("undo", "undoSpan", run, since)))

    async def apply(self, run: Result | str | None = None, *, since: Result | str | None = None) -> KeptPreview:
        """Makes the changes of a preview, or of what was undone."""
        return decode(KeptPreview, await self._call(self._on_changes("apply", "applySpan", run, since)))

    async def discard(self, run: Result | str) -> KeptPreview:
        return decode(KeptPreview, await self._call(self._request("discard", params={"id": id_of(run)})))

    async def _connect(self) -> None:
        hello = self._session.transport.connect()
        await wait.until(hello, lambda: hello.done)
        hello.outcome()

    async def _start(self, request: Request) -> Call:
        await self._connect()
        return self._session.transport.start(request)

    async def _call(self, request: Request) -> Any:
        call = await self._start(request)
        await _next_chunk(call)
        return call.outcome()


class AsyncProcess:
    """A running command. Iterate over it for its output. As with a pipe, it waits while too much is unread."""

    def __init__(self, session: Session, call: Call) -> None:
        self._session = session  # keeps it open
        self._call = call
        self._unread = {"stdout": bytearray(), "stderr": bytearray()}
        self._truncated = False
        self.id = call.run_id

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await _abandon(self._call)

    async def __aiter__(self) -> AsyncIterator[Chunk]:
        while chunk := await _next_chunk(self._call):
            yield chunk
        self._call.outcome()

    async def write(self, data: str | bytes) -> None:
        """Waits while the command is over 4 MiB behind."""
        self._call.feed(to_bytes(data), end=False)
        try:
            await wait.until(self._call, lambda: self._call.done or self._call.is_fed())
        except BaseException:
            self.cancel()
            raise

    def close_input(self) -> None:
        self._call.feed(b"", end=True)

    def signal(self, signal: Signals | str) -> None:
        self._call.steer("signal", {"signal": signal if isinstance(signal, str) else signal.name})

    def cancel(self) -> None:
        """Ends the command, whose result then has the status "canceled"."""
        self._call.steer("cancel")

    async def wait(self) -> Result:
        """Returns the result, with the last MiB of each stream that you have not read."""
        async for stream, data in self:
            kept = self._unread[stream]
            kept += data
            self._truncated |= len(kept) > _WINDOW
            del kept[:-_WINDOW]
        stdout, stderr = (kept.decode(errors="replace") for kept in self._unread.values())
        result = decode(Result, self._call.outcome())
        return dataclasses.replace(result, stdout=stdout, stderr=stderr, truncated=self._truncated)


async def _next_chunk(call: Call, enough: Callable[[], object] = lambda: False) -> Chunk | None:
    """Runs the callbacks until there is output or the call is over. Any exception ends the command."""
    try:
        while True:
            await wait.until(call, lambda: call.events or call.done or enough())
            done = call.done
            if enough():
                return None
            event = call.take()
            if event is None and done:
                return None
            if event is None:  # another reader took it
                continue
            name, data = event
            if name in ("stdout", "stderr"):
                call.steer("ack", {"bytes": len(data)})
                return Chunk("stdout" if name == "stdout" else "stderr", data)
            await _call_back(call, name, data)
    except GeneratorExit:  # nothing can be waited for any more
        call.steer("cancel")
        raise
    except BaseException:
        await _abandon(call)
        raise


async def _call_back(call: Call, event: str, data: Any) -> None:
    settings = call.request.settings
    if event == "denial":
        settings["on_denial"](decode(Denial, data))
    elif call.awaits_answer(data["id"]):
        approval = decode(Approval, data)
        answer = await wait.ask(call, settings["on_approval"], approval)
        call.steer("answer", answer_body(approval, answer))


async def _abandon(call: Call) -> None:
    call.steer("cancel")
    await wait.until(call, lambda: call.done, _CANCEL_SECONDS)
