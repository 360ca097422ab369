"""The keyword arguments of a run, and the request that they make."""

from __future__ import annotations

import base64
import json
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias, TypedDict

from .errors import BadInputError
from .types import Approval, Denial

StrPath: TypeAlias = str | os.PathLike[str]
Strings: TypeAlias = StrPath | Sequence[StrPath]


@dataclass(frozen=True)
class Answer:
    """An answer that says more than True or False. `for_seconds` keeps the grant for the workspace."""

    approved: bool
    exact: bool = False
    for_seconds: float = 0


class Chunk(NamedTuple):
    """A piece of a process's output."""

    stream: Literal["stdout", "stderr"]
    data: bytes


Approver: TypeAlias = Callable[[Approval], bool | Answer | Awaitable[bool | Answer]]


class ModelText(TypedDict, total=False):
    ask: str
    otherwise: str


class RunOptions(TypedDict, total=False):
    """For one run, or for all if given to the sandbox. Lists and mappings add up, and other values replace."""

    env: Mapping[str, str] | None
    timeout: float | None
    memory_bytes: int
    max_procs: int
    max_output_bytes: int
    cap_limits: bool
    read_only: bool
    preview: bool
    scratch: bool
    ask: bool
    merge_output: bool
    model_text: ModelText
    allow_write: Strings
    allow_read: Strings
    allow_host: Strings
    allow_request: Strings
    allow_socket: Strings
    resolve: Strings
    preset: Strings
    secrets: Strings
    secret_values: Mapping[str, str]
    on_approval: Approver | None
    on_denial: Callable[[Denial], object] | None


_POLICY = ("allow_write", "allow_read", "allow_host", "allow_request", "allow_socket", "resolve", "preset")
_PLACEMENT = ("env", "memory_bytes", "max_procs", "max_output_bytes", "read_only", "preview", "scratch", "ask")
_MAX_INLINE_INPUT = 8 << 20


def strings(given: Strings) -> list[str]:
    """Takes a lone string for one item, and not for its letters, of which "/" would be a wide grant."""
    if isinstance(given, str | os.PathLike):
        return [os.fspath(given)]
    return [os.fspath(item) for item in given]


def merge(defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(defaults)
    for name, value in given.items():
        if name not in RunOptions.__annotations__:
            raise TypeError(f"{name!r} is no option of a run; there are {', '.join(RunOptions.__annotations__)}")
        if value is None:
            continue
        if name in _POLICY or name == "secrets":
            merged[name] = merged.get(name, []) + strings(value)
        elif name in ("env", "secret_values"):
            merged[name] = {**merged.get(name, {}), **value}
        else:
            merged[name] = value
    return merged


def present(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


def to_json(value: object) -> bytes:
    # With escapes, Go would take a file name that is not UTF-8 for another name.
    try:
        return json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except (TypeError, ValueError) as error:
        raise BadInputError(f"the request cannot be sent: {error}", "give UTF-8 text and finite numbers") from None


def to_bytes(data: str | bytes) -> bytes:
    return data.encode() if isinstance(data, str) else memoryview(data).tobytes()


def answer_body(approval: Approval, answer: object) -> dict[str, Any]:
    """Takes nothing but True for a yes, since the text "no" is true too."""
    if isinstance(answer, bool):
        answer = Answer(answer)
    if not isinstance(answer, Answer):
        raise TypeError(f"on_approval must return True, False or an Answer, and not {type(answer).__name__}")
    return {"id": approval.id, **asdict(answer)}


@dataclass
class Request:
    """A call of the local protocol. `settings` are merged RunOptions, and `input` is sent in pieces."""

    op: str
    settings: dict[str, Any] = field(default_factory=dict, repr=False)
    params: dict[str, Any] = field(default_factory=dict)
    body: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict, repr=False)
    input: bytes | None = None

    def __post_init__(self) -> None:
        get = self.settings.get
        policy = {name: get(name) for name in _POLICY}
        policy["secret"] = [secret for secret in get("secrets", []) if "@" in secret]
        approvals = "caller" if get("on_approval") else None
        shared = {"policy": present(policy), "secret_values": get("secret_values"), "approvals": approvals}
        self.options = present(shared | self.options)
        self.params = present(self.params)
        self.body = present(self.body)

    def with_streams(self, stdin: str | bytes | None) -> Request:
        """Adds what every run has, an elevation too."""
        get = self.settings.get
        self.body |= present({"denial_events": get("on_denial") is not None})
        self.body["model_text"] = get("model_text", {})
        self.options |= present({"merge_output": get("merge_output")})
        data = b"" if stdin is None else to_bytes(stdin)
        if len(data) > _MAX_INLINE_INPUT:
            self.input = data
        elif data:
            self.body["stdin_base64"] = base64.b64encode(data).decode()
        return self

    def with_placement(self, sandbox: str) -> Request:
        """Adds what a command and a script share."""
        get = self.settings.get
        named = [secret for secret in get("secrets", []) if "@" not in secret]
        self.body |= present({name: get(name) for name in _PLACEMENT})
        self.body |= present({"timeout_seconds": get("timeout"), "secrets": named, "sandbox": sandbox})
        self.options |= present({"cap_limits": get("cap_limits")})
        return self
