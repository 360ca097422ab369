"""An error means refused, cancelled or Cordon's own failure. An exit code, a timeout and a denial are results."""

from __future__ import annotations

from typing import Any

from ._decode import decode
from .types import Failure, Gate


class CordonError(Exception):
    """The base of all errors. `text` is for a model, and `run_id` is set if the run has a record."""

    kind = "internal"
    gate: Gate = ""
    run_id = ""
    failure: Failure | None = None

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint
        self.text = f"[error] {self}"

    def __str__(self) -> str:
        return f"{self.message}; {self.hint}" if self.hint else self.message


class RefusedError(CordonError):
    """The `gate` refused it."""

    kind = "refused"


class CannotConfineError(RefusedError):
    """This host cannot build a boundary, so nothing ran."""

    kind = "cannot_confine"


class BadInputError(CordonError, ValueError):
    """The request is wrong."""

    kind = "bad_input"


class NotFoundError(CordonError):
    """There is no such file, run, skill or sandbox."""

    kind = "not_found"


class CanceledError(CordonError):
    """It was cancelled before it had a result."""

    kind = "canceled"


class BackendError(CordonError):
    """The backend broke down. `failure` says whether the command may have run."""

    kind = "backend_failed"


class VersionMismatchError(CordonError):
    """The package and the binary speak different protocols."""

    kind = "version_mismatch"


class UnavailableError(CordonError):
    """Cordon cannot be started or reached, or is too busy."""

    kind = "unavailable"


class ConnectionLostError(CordonError):
    """Cordon's process or the connection ended. A command in progress may have run, and is not run again."""

    kind = "connection_lost"


class ClosedError(CordonError):
    """The sandbox was closed."""

    kind = "closed"


_CLASSES: list[type[CordonError]] = [*CordonError.__subclasses__(), CannotConfineError]
_BY_KIND = {error.kind: error for error in _CLASSES}


def _from_wire(data: dict[str, Any]) -> CordonError:
    refusal = data["error"]
    kind = data.get("kind", "internal")
    error = _BY_KIND.get(kind, CordonError)(refusal["message"], refusal.get("hint", ""))
    error.kind = kind
    error.gate = refusal.get("gate", "")
    error.run_id = data.get("id", "")
    error.text = data.get("text", error.text)
    error.failure = decode(Failure, data["failure"]) if "failure" in data else None
    return error
