"""Speaks to a child `cordon rpc`. Only its threads touch the pipes, so an interrupt cannot cut a line in two."""

from __future__ import annotations

import base64
import contextlib
import itertools
import json
import os
import subprocess
import threading
import warnings
from collections import deque
from queue import SimpleQueue
from typing import IO, Any

from ._binary import installed_binary
from ._call import Call
from ._options import Request, present, to_json
from ._routes import PROTOCOL
from .errors import (
    BadInputError,
    ClosedError,
    ConnectionLostError,
    CordonError,
    UnavailableError,
    VersionMismatchError,
    _from_wire,
)

_PIECE = 1 << 20
_INPUT_WINDOW = 4 << 20
_MAX_LINE = 64 << 20
_EXIT_SECONDS = 30


class _LocalCall(Call):
    def __init__(self, request: Request, number: int, lines: SimpleQueue[bytes | None]) -> None:
        super().__init__(request)
        self._number = number
        self._lines = lines
        self._unsent: deque[memoryview | None] = deque()  # None is the end
        self._unconsumed = 0
        self._input_ended = False

    def steer(self, op: str, body: dict[str, Any] | None = None) -> None:
        if not self.done:
            self._lines.put(to_json(present({"id": self._number, "op": op, "body": body})))

    def feed(self, data: bytes, end: bool) -> None:
        with self.changed:
            if data and self._input_ended:
                raise BadInputError("the process's input is closed")
            self._unsent.extend(memoryview(data)[at : at + _PIECE] for at in range(0, len(data), _PIECE))
            if end and not self._input_ended:
                self._input_ended = True
                self._unsent.append(None)
            self._send_input()

    def is_fed(self) -> bool:
        return not self._unsent

    def deliver(self, event: str, data: Any) -> None:
        if event == "consumed":
            with self.changed:
                self._unconsumed -= data["bytes"]
                self._send_input()
        super().deliver(event, data)

    def _send_input(self) -> None:
        while self._unsent and self._unconsumed < _INPUT_WINDOW:
            piece = self._unsent.popleft()
            self._unconsumed += len(piece or b"")
            self.steer("input", {"end": True} if piece is None else {"base64": base64.b64encode(piece).decode()})


class Local:
    """Starts the child at the first call, and never a second one."""

    def __init__(self, binary: str | None, flags: list[str]) -> None:
        self._binary = binary
        self._flags = flags
        self._directory = os.getcwd()
        self._lock = threading.RLock()  # the garbage collector can call close at any point
        self._lines: SimpleQueue[bytes | None] = SimpleQueue()
        self._numbers = itertools.count(1)
        self._hello = _LocalCall(Request("hello"), 0, self._lines)
        self._calls: dict[int, Call] = {}
        self._child: subprocess.Popen[bytes] | None = None
        self._owner = 0
        self._ended: CordonError | None = None

    def connect(self) -> Call:
        if self._is_inherited():
            raise ClosedError("this sandbox belongs to the process that this one forked from", "make a new one here")
        with self._lock:
            if self._ended is not None:
                self._hello = _LocalCall(Request("hello"), 0, self._lines)
                self._hello.finish(error=self._ended)
            elif self._child is None:
                self._start_child()
            return self._hello

    def start(self, request: Request) -> Call:
        number = next(self._numbers)
        options = request.options | present({"open_input": request.input is not None})
        fields = {"id": number, "op": request.op, "params": request.params, "body": request.body, "options": options}
        line = to_json(present(fields))
        if len(line) >= _MAX_LINE:
            raise BadInputError("the request is over 64 MiB", "pass large data as stdin or in a file")
        call = _LocalCall(request, number, self._lines)
        with self._lock:
            if self._ended is not None:
                call.finish(error=self._ended)
                return call
            self._calls[number] = call
            self._lines.put(line)
        if request.input is not None:
            call.feed(request.input, end=True)
        return call

    def close(self) -> None:
        if self._is_inherited():
            return
        self._end(ClosedError("the sandbox is closed"))
        self._await_exit()

    def _is_inherited(self) -> bool:
        return self._owner not in (0, os.getpid())

    def _start_child(self) -> None:
        command = [self._binary or installed_binary(), "rpc", f"--protocol={PROTOCOL}", *self._flags]
        try:
            # In its own session, so that the program decides what Ctrl-C ends.
            child = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=self._directory, start_new_session=True
            )
        except OSError as error:
            raise UnavailableError(f"cordon cannot be started: {error}", "install cordon-sandbox again") from error
        self._child, self._owner = child, os.getpid()
        threading.Thread(target=self._write, args=[child.stdin], name="cordon-write", daemon=True).start()
        threading.Thread(target=self._read, args=[child.stdout], name="cordon-read", daemon=True).start()

    def _write(self, pipe: IO[bytes]) -> None:
        with contextlib.suppress(OSError), pipe:  # the reader reports a child that has gone
            for line in iter(self._lines.get, None):
                pipe.write(line + b"\n")
                pipe.flush()

    def _read(self, pipe: IO[bytes]) -> None:
        hint = "a command in progress may have run; make a new sandbox"
        with pipe:
            for line in pipe:
                try:
                    self._dispatch(json.loads(line))
                except Exception as error:  # no call may be left waiting
                    self._end(ConnectionLostError(f"cordon sent a line that cannot be read: {error!r}", hint))
        if not self._hello.done:
            hint = "see what it printed, and check flags= and binary="
        self._end(ConnectionLostError(f"cordon ended with status {self._await_exit()}", hint))

    def _dispatch(self, message: dict[str, Any]) -> None:
        number, event, data = message.get("id", 0), message["event"], message.get("data", {})
        if number == 0 and event == "hello":
            self._greet(data)
        elif number == 0 and event == "error":
            self._end(_from_wire(data))
        call = self._calls.get(number)
        if call is not None:
            call.deliver(event, data)
            if call.done:
                with self._lock:
                    self._calls.pop(number, None)

    def _greet(self, hello: dict[str, Any]) -> None:
        if hello["protocol"] != PROTOCOL:
            message = f"this package speaks protocol {PROTOCOL}, and cordon speaks {hello['protocol']}"
            self._end(VersionMismatchError(message, "install the same release of both"))
            return
        for warning in hello.get("warnings", []):
            warnings.warn(f"cordon: {warning}", stacklevel=1)
        self._hello.finish(hello)

    def _end(self, reason: CordonError) -> None:
        """Closes the child's input, at which it ends its runs. The first reason stays."""
        with self._lock:
            self._ended = self._ended or reason
            calls = [self._hello, *self._calls.values()]
            self._calls.clear()
        self._lines.put(None)
        for call in calls:
            call.finish(error=self._ended)

    def _await_exit(self) -> int | None:
        if self._child is None:
            return None
        # A fork of this process may hold the input open. Windows has no fork, and no gentle signal.
        if os.name != "nt":
            self._child.terminate()
        try:
            return self._child.wait(_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            self._child.kill()
            return self._child.wait()
