"""What the adapters share: text for a model, and an elevation that only a person can approve."""

from __future__ import annotations

import dataclasses
import json
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, Literal
from urllib.parse import quote

from ._async import AsyncSandbox
from ._options import ModelText, RunOptions, StrPath
from ._session import Base, Session
from .errors import CordonError, RefusedError
from .types import Approval, Grant, Result

ELEVATION_TOOL = "request_elevation"
ELEVATION_HELP = (
    "Asks a person to run a blocked command or script again with the access that it was denied. "
    "Use it only when a result offers it and the task needs that access. "
    "Copy run_id, access and command from that result, and give your reason."
)
_OTHERWISE = "do without it, or tell the user"
_MAX_OFFERS = 1000
_FOR_MODEL = ("refused", "bad_input", "not_found", "conflict", "too_large", "is_directory", "permission_denied")


@dataclasses.dataclass(frozen=True)
class _Offer:
    command: str
    entries: tuple[str, ...]
    merge_output: bool

    @property
    def access(self) -> str:
        return "; ".join(self.entries)

    def covers(self, approval: Approval) -> bool:
        """Reports whether a person who saw this offer has seen all that Cordon asks for."""
        request = approval.request
        if request is None or request.kind != "retry" or request.grant is None:
            return False
        return set(_entries(request.grant)) <= set(self.entries)


def _entries(grant: Grant) -> list[str]:
    return [f"{kind} {_escape(target)}" for kind, targets in dataclasses.asdict(grant).items() for target in targets]


def _escape(target: str) -> str:
    """A command chooses its paths, so nothing in one may pass for other text."""
    return "".join(c if c.isprintable() and c not in " ;%" else quote(c, errors="surrogatepass") for c in target)


# A connection is here once it has an elevation tool, which serves all its adapters.
_offers: weakref.WeakKeyDictionary[Session, dict[str, _Offer]] = weakref.WeakKeyDictionary()


def is_for_model(error: CordonError) -> bool:
    """A model can act on a refusal or on bad input. Any other error is the program's to handle."""
    return error.kind in _FOR_MODEL


def error_text(error: CordonError) -> str:
    if not is_for_model(error):
        raise error
    return error.text


def with_notes(output: str, notes: Sequence[str]) -> str:
    if not notes:
        return output
    return "\n".join([output.removesuffix("\n"), *notes] if output else notes)


class Agent:
    """A sandbox as a model uses it. No argument from the model becomes an option or an answer."""

    def __init__(self, sandbox: Base | None) -> None:
        self.sandbox = AsyncSandbox() if sandbox is None else sandbox._view(AsyncSandbox)

    @property
    def has_approver(self) -> bool:
        return "on_approval" in self.sandbox._defaults

    @property
    def needs_framework_approval(self) -> bool:
        """With a callback or a server, Cordon asks the person itself."""
        return not self.has_approver and self.sandbox._session.is_local

    def offer_elevations(self) -> None:
        _offers.setdefault(self.sandbox._session, {})

    def options(self, timeout: float | None = None, default: float | None = None) -> RunOptions:
        """A model can shorten the program's or the policy's timeout, and never lengthen it."""
        limit = self.sandbox._defaults.get("timeout")
        chosen = min((t for t in (timeout, limit) if t and t > 0), default=default)
        return {"timeout": chosen, "cap_limits": not limit, "model_text": self._wording()}

    async def run(self, command: str, timeout: float | None, *, merge_output: bool = False) -> Result:
        options = self.options(timeout, default=120)
        options["merge_output"] = merge_output
        return self.noted(await self.sandbox.run(command, **options), command, merge_output=merge_output)

    async def run_script(
        self,
        path: StrPath,
        args: Sequence[Any] | Mapping[str, Any] | None,
        cwd: Literal["script"] | None,
        options: RunOptions,
    ) -> Result:
        """If there is a person to ask, has them grant the skill first."""
        try:
            result = await self.sandbox.run_script(path, path, args, cwd=cwd, **options)
        except RefusedError as error:
            if error.gate != "grant" or not self.has_approver:
                raise
            await self.sandbox.grant_skill(path)
            result = await self.sandbox.run_script(path, path, args, cwd=cwd, **options)
        return self.noted(result, f"{path} {json.dumps(args, ensure_ascii=False)}" if args else str(path))

    def noted(self, result: Result, command: str, *, merge_output: bool = False, earlier: Sequence[str] = ()) -> Result:
        """Adds the elevation tool's arguments to the notes, and drops the exit code, which frameworks print."""
        notes = [note for note in result.notes if not note.startswith("[exit code ")]
        offers = _offers.get(self.sandbox._session)
        if offers is None or result.elevation is None:
            return dataclasses.replace(result, notes=notes)
        # The elevation of an elevated run repeats the earlier grant.
        entries = tuple(dict.fromkeys([*earlier, *_entries(result.elevation)]))
        offer = offers[result.id] = _Offer(command, entries, merge_output)
        for oldest in list(offers)[:-_MAX_OFFERS]:
            offers.pop(oldest, None)
        note = _arguments_note(result.id, offer)
        return dataclasses.replace(result, notes=[*notes, note], text=with_notes(result.text, [note]))

    async def elevate(self, run_id: str, access: str, command: str, reason: str, *, approved: bool) -> str:
        """`approved` says that the framework has shown these arguments to a person, who said yes."""
        offer = _offers.get(self.sandbox._session, {}).get(run_id)
        if offer is None:
            return "[refused] no blocked run has that run_id; run the command again to get one"
        if access != offer.access or command != offer.command:
            return "[refused] access and command must be exactly the run's\n" + _arguments_note(run_id, offer)

        options: RunOptions = {"model_text": self._wording(), "merge_output": offer.merge_output}
        if approved:
            options["on_approval"] = offer.covers
        try:
            result = await self.sandbox.elevate(run_id, reason=reason, **options)
        except CordonError as error:
            return with_notes(error_text(error), [f"[{_OTHERWISE}]"])
        return self.noted(result, command, merge_output=offer.merge_output, earlier=offer.entries).text

    def _wording(self) -> ModelText:
        if self.sandbox._session not in _offers:
            return {"otherwise": _OTHERWISE}
        return {"ask": f"to allow {{what}} once, call {ELEVATION_TOOL}; a person decides", "otherwise": _OTHERWISE}


def _arguments_note(run_id: str, offer: _Offer) -> str:
    arguments = {"run_id": run_id, "access": offer.access, "command": offer.command}
    return f"[{ELEVATION_TOOL} takes {json.dumps(arguments)}]"
