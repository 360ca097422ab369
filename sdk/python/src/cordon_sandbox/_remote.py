"""Speaks to `cordon serve`, with a thread for each call. It repeats no request and follows no redirect."""

from __future__ import annotations

import base64
import contextlib
import http.client
import json
import socket
import ssl
import threading
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from ._call import Call
from ._options import Request, present, to_json
from ._routes import ROUTES
from .errors import BadInputError, CanceledError, ClosedError, ConnectionLostError, UnavailableError

_RUNS = ("run", "runScript", "elevate")
_NAME_A_WORKSPACE = ("run", "runScript", "startSandbox", "undoSpan", "applySpan")
_CONNECT_SECONDS = 30
_LOCAL_NAMES = {
    "approvals": "on_approval",
    "policy": "adding to the policy",
    "read_only": "changing a file under read_only",
    "skill_path": "a skill's path",
}


def only_local(what: str) -> BadInputError:
    return BadInputError(f"{what} does not work with a server", "leave it out, or leave out url")


class Remote:
    def __init__(self, url: str, token: str, workspace: str) -> None:
        self._url = urlsplit(url)
        if self._url.scheme not in ("http", "https") or not self._url.hostname:
            raise BadInputError("url is no server's address", "give one such as http://127.0.0.1:7400")
        token = token.strip()
        if not (token and token.isascii() and token.isprintable()):
            raise BadInputError("a server needs a token", "`cordon token create` prints one")
        self._token = token
        self._workspace = workspace
        self._tls = ssl.create_default_context() if self._url.scheme == "https" else None
        self._lock = threading.RLock()
        self._calls: set[_RemoteCall] = set()
        self._hello: Call | None = None
        self._closed = False

    def connect(self) -> Call:
        with self._lock:
            if self._hello is None or self._hello.failed:  # a server can come back
                self._hello = self.start(Request("me"))
            return self._hello

    def start(self, request: Request) -> Call:
        # A server always caps limits. A lasting sandbox shares the workspace, which is all that the file routes reach.
        for name in request.options.keys() - {"stream", "window", "sandbox", "cap_limits"}:
            raise only_local(_LOCAL_NAMES.get(name, name))
        call = _RemoteCall(request, self)
        message = self._message(call)
        with self._lock:
            if self._closed:
                raise ClosedError("the sandbox is closed")
            self._calls.add(call)
        threading.Thread(target=self._serve, args=[call, message], name="cordon-http", daemon=True).start()
        return call

    def close(self) -> None:
        with self._lock:
            self._closed = True
            calls = list(self._calls)
        for call in calls:
            call.finish(error=ClosedError("the sandbox is closed"))
            call.disconnect()

    def _message(self, call: _RemoteCall) -> tuple[str, str, bytes | None, dict[str, str]]:
        request = call.request
        if request.op not in ROUTES:
            raise only_local(request.op)
        method, path, workspace_in_query = ROUTES[request.op]
        query, body = dict(request.params), dict(request.body)
        for name in request.params:
            if "{" + name + "}" in path:
                path = path.replace("{" + name + "}", quote(query.pop(name), safe=""))
        if "{" in path:
            raise BadInputError("a name, path or id is empty")
        if workspace_in_query:
            query |= present({"workspace": self._workspace})
        if request.op in _NAME_A_WORKSPACE:
            body |= present({"workspace": self._workspace})

        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        if request.options.get("stream") and request.op in _RUNS:
            body["lossless"] = True
            headers["Accept"] = "text/event-stream"
        content = None
        if request.op == "putFile":
            content, headers["Content-Type"] = request.input, "application/octet-stream"
        elif method in ("POST", "PUT"):
            body |= present({"stdin_base64": base64.b64encode(request.input or b"").decode()})
            content = to_json(body)
        return method, self._url.path.rstrip("/") + path + ("?" + urlencode(query) if query else ""), content, headers

    def _serve(self, call: _RemoteCall, message: tuple[str, str, bytes | None, dict[str, str]]) -> None:
        address = self._url.netloc.rpartition("@")[2]
        sent = False
        try:
            with contextlib.closing(self._connection(address)) as connection:
                connection.connect()
                connection.sock.settimeout(None)
                call.socket = connection.sock
                if call.done:
                    return
                sent = True
                with contextlib.suppress(ConnectionError):  # a server that stops reading still says why
                    connection.request(*message)
                with connection.getresponse() as response:
                    call.read(response)
        except Exception as error:  # no call may be left waiting
            if sent:
                call.finish(
                    error=ConnectionLostError(f"the server's answer broke off: {error}", "a command may have run")
                )
            else:
                call.finish(error=UnavailableError(f"{address} cannot be reached: {error}", "check url"))
        finally:
            with self._lock:
                self._calls.discard(call)

    def _connection(self, address: str) -> http.client.HTTPConnection:
        if self._tls is None:
            return http.client.HTTPConnection(address, timeout=_CONNECT_SECONDS)
        return http.client.HTTPSConnection(address, timeout=_CONNECT_SECONDS, context=self._tls)


class _RemoteCall(Call):
    def __init__(self, request: Request, remote: Remote) -> None:
        super().__init__(request)
        self.socket: socket.socket | None = None
        self._remote = remote
        self._canceled = False

    def steer(self, op: str, body: dict[str, Any] | None = None) -> None:
        if op == "ack":
            self.notify()
        elif op != "cancel":
            raise only_local(op)
        elif self.done:
            return
        elif self.run_id and not self._canceled:
            self._canceled = True
            self.notify()
            self._remote.start(Request("cancel", params={"id": self.run_id}))
        elif not self.run_id:
            self.finish(error=CanceledError("it was canceled"))
            self.disconnect()

    def feed(self, data: bytes, end: bool) -> None:
        raise only_local("writing to a process")

    def disconnect(self) -> None:
        """Makes the server cancel the run."""
        if self.socket is not None:
            with contextlib.suppress(OSError):  # it has closed
                self.socket.shutdown(socket.SHUT_RDWR)

    def read(self, response: http.client.HTTPResponse) -> None:
        kind = response.headers.get_content_type()
        succeeded = response.status // 100 == 2
        if succeeded and kind == "text/event-stream":
            self._read_events(response)
        elif succeeded and self.request.op == "getFile":
            self.events.append(("stdout", response.read()))
            self.finish()
        elif kind == "application/json" or response.status == 204:
            answer = json.loads(response.read() or "{}")
            if self.request.body.get("denial_events"):  # only a stream has them sooner, and its result has no output
                self.events.extend(("denial", denial) for denial in answer.get("denials", []))
            self.deliver("result" if succeeded else "error", answer)
        else:
            message = f"the answer has status {response.status}, and is not Cordon's"
            self.finish(error=ConnectionLostError(message, "check url and any proxy; a command may have run"))

    def _read_events(self, response: http.client.HTTPResponse) -> None:
        event = ""
        for line in response:
            name, _, value = line.partition(b":")
            if name == b"event":
                event = value.strip().decode()
            elif name == b"data":
                self._deliver_in_turn(event, json.loads(value))
            if self.done:
                return
        raise EOFError("it has no result")

    def _deliver_in_turn(self, event: str, data: Any) -> None:
        if event in ("stdout", "stderr"):
            with self.changed:
                self.changed.wait_for(lambda: len(self.events) < 256 or self.done or self._canceled)
        self.deliver(event, data)
