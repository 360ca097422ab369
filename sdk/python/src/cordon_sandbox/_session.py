"""What the blocking and the async sandbox share."""

from __future__ import annotations

import os
import weakref
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from ._call import Transport
from ._local import Local
from ._options import Request, RunOptions, Strings, StrPath, merge, strings
from .errors import BadInputError
from .types import Result

if TYPE_CHECKING:
    from typing_extensions import Unpack

View = TypeVar("View", bound="Base")


class Session:
    """Closes its transport when the last sandbox or process that uses it is gone, or Python exits."""

    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self.is_local = isinstance(transport, Local)
        weakref.finalize(self, transport.close)


class Base:
    def __init__(
        self,
        workspace: StrPath | None = None,
        *,
        policy: StrPath | None = None,
        skills: Strings = (),
        flags: Strings = (),
        binary: StrPath | None = None,
        url: str | None = None,
        token: str = "",
        **options: Unpack[RunOptions],
    ) -> None:
        """Works in `workspace` or the current directory, under your own policy. `flags` go to `cordon rpc`.

        With `url` and `token` it uses a `cordon serve`, and `workspace` is a name there.
        """
        self._defaults = merge({}, options)
        self.name = ""
        """That of a lasting sandbox."""
        given = [f"--skills={path}" for path in strings(skills)] + strings(flags)
        if policy is not None:
            given.append(f"--policy={os.fspath(policy)}")

        if url is None and token:
            raise BadInputError("token is given without url", "give both, or neither to run on this host")
        if url is None:
            self._session = Session(_local(workspace, binary, given))
        elif given or binary:
            raise BadInputError("policy, skills, flags and binary do not work with a server", "leave them out")
        else:
            from ._remote import Remote  # slow to import

            self._session = Session(Remote(url, token, os.fspath(workspace or "")))

    def _view(self, kind: type[View], name: str | None = None) -> View:
        """Returns a sandbox of either kind on the same connection."""
        view = kind.__new__(kind)
        view._session, view._defaults = self._session, self._defaults
        view.name = self.name if name is None else name
        return view

    def _request(self, op: str, given: Mapping[str, Any] | None = None, **parts: Any) -> Request:
        return Request(op, merge(self._defaults, given or {}), **parts)

    def _command(
        self, command: Strings, cwd: StrPath | None, stdin: str | bytes | None, given: Mapping[str, Any]
    ) -> Request:
        body: dict[str, Any] = {"command": command} if isinstance(command, str) else {"args": strings(command)}
        body["dir"] = os.fspath(cwd or "")
        return self._request("run", given, body=body).with_placement(self.name).with_streams(stdin)

    def _on_file(self, op: str, **params: StrPath) -> Request:
        paths = {name: os.fspath(value) for name, value in params.items()}
        read_only = op in ("putFile", "deleteFile") and self._defaults.get("read_only")
        return self._request(op, params=paths, options={"sandbox": self.name, "read_only": read_only})

    def _on_skill(self, op: str, skill: StrPath, given: Mapping[str, Any] | None = None, **params: str) -> Request:
        if isinstance(skill, str) and "/" not in skill and os.sep not in skill:
            return self._request(op, given, params={"name": skill, **params})
        return self._request(op, given, params=params, options={"skill_path": os.path.abspath(skill)})

    def _on_changes(self, op: str, span_op: str, run: Result | str | None, since: Result | str | None) -> Request:
        if run is not None and since is None:
            return self._request(op, params={"id": id_of(run)})
        if run is not None or since is None:
            raise BadInputError("give either a run or since")
        span = {"since": id_of(since)}
        return self._request(span_op, params=span) if op == "diff" else self._request(span_op, body=span)


def id_of(run: Result | str) -> str:
    return run if isinstance(run, str) else run.id


def _local(workspace: StrPath | None, binary: StrPath | None, flags: list[str]) -> Local:
    if workspace is not None:
        flags = [f"--workspace={os.path.abspath(workspace)}", *flags]
    return Local(os.path.abspath(binary) if binary else None, flags)
