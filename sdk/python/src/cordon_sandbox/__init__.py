"""Runs commands inside a boundary that the kernel enforces, and names what was blocked."""

from ._async import AsyncProcess, AsyncSandbox
from ._options import Answer, Chunk, RunOptions
from ._sync import Process, Sandbox
from .errors import (
    BackendError,
    BadInputError,
    CanceledError,
    CannotConfineError,
    ClosedError,
    ConnectionLostError,
    CordonError,
    NotFoundError,
    RefusedError,
    UnavailableError,
    VersionMismatchError,
)
from .types import Approval, Denial, Grant, Result

__all__ = [
    "Answer",
    "Approval",
    "AsyncProcess",
    "AsyncSandbox",
    "BackendError",
    "BadInputError",
    "CanceledError",
    "CannotConfineError",
    "Chunk",
    "ClosedError",
    "ConnectionLostError",
    "CordonError",
    "Denial",
    "Grant",
    "NotFoundError",
    "Process",
    "RefusedError",
    "Result",
    "RunOptions",
    "Sandbox",
    "UnavailableError",
    "VersionMismatchError",
]
