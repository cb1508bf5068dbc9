"""Starts kern-mcp, which does all the work, and speaks JSON-RPC with it."""

import contextlib
import dataclasses
import itertools
import json
import os
import shutil
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Any, TypeAlias, cast

from ._types import Mount, Options, SandboxError

Message: TypeAlias = dict[str, Any]

_INVALID_PARAMS = -32602
_SYSTEM_ERROR = 1
_CLOSED = "the sandbox is closed"


def executable() -> str:
    carried = os.path.join(os.path.dirname(__file__), "bin", "kern-mcp")
    found = carried if os.path.exists(carried) else shutil.which("kern-mcp")
    if found is None:
        raise SandboxError("kern-mcp is neither in this package nor on PATH; install kern")
    return found


def environment(options: Options) -> dict[str, str]:
    """Returns the variables with which kern-mcp serves these options."""
    if unknown := sorted(options.keys() - Options.__annotations__.keys()):
        raise TypeError(f"there is no option {unknown[0]!r}; the options are {', '.join(Options.__annotations__)}")
    given = {name: value for name, value in options.items() if value is not None}
    return {**os.environ, "_KERN_SDK_OPTIONS": _encode(given), "_KERN_SDK_PROTOCOL": "2"}


def _encode(value: object) -> str:
    return json.dumps(value, default=_plain, allow_nan=False)


def _plain(value: Any) -> object:
    if isinstance(value, Mount):
        return dataclasses.asdict(value)
    return dict(value) if isinstance(value, Mapping) else os.fspath(value)


def outcome(reply: Message) -> Any:
    """Returns a reply's result, or raises its error."""
    error = reply.get("error")
    if error is None:
        return reply["result"]
    if error.get("code") == _SYSTEM_ERROR:
        raise OSError(error["data"], error["message"])
    raise (ValueError if error.get("code") == _INVALID_PARAMS else SandboxError)(error["message"])


class Connection:
    """Any thread may use it. Its own thread only reads, so that kern-mcp never waits for a caller."""

    # A line over 64 MiB would be refused with no id to say whose it was.
    _MAX_REQUEST = 60 << 20

    def __init__(self, options: Options) -> None:
        variables = environment(options)
        # In a session of its own it outlasts a Ctrl-C, which cancels only the call under way.
        self._process = subprocess.Popen(
            [executable()], bufsize=1 << 16, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=variables, start_new_session=True
        )
        self._input = cast(IO[bytes], self._process.stdin)
        self._owner = os.getpid()
        self._numbers = itertools.count(1)
        self._waiting: dict[int, Callable[[Message], object]] = {}
        self._writing = threading.Lock()
        self._ended = ""
        threading.Thread(target=self._read, name="kern-sandbox", daemon=True).start()

    def new_number(self) -> int:
        return next(self._numbers)

    def check(self) -> None:
        if os.getpid() != self._owner:
            raise SandboxError("a sandbox cannot be used after fork; open one in each process")
        if self._ended:
            raise SandboxError(self._ended)

    @contextlib.contextmanager
    def call(self, method: str, params: Message, deliver: Callable[[Message], object], stream: bool = False) -> Iterator[None]:
        """Delivers any output and then the reply, on the connection's thread. Leaving before the reply cancels the call."""
        self.check()
        number = self.new_number()
        self._waiting[number] = deliver
        try:
            self.check()  # an end from now on finds this call waiting
            self._send({"id": number, "method": method, "params": {**params, "stream": number} if stream else params})
            yield
        finally:
            if self._waiting.pop(number, None):
                self._send({"method": "notifications/cancelled", "params": {"requestId": number}})

    def tell(self, method: str, **params: object) -> None:
        """Makes a call whose reply nobody waits for."""
        if os.getpid() == self._owner:
            self._send({"id": self.new_number(), "method": method, "params": params})

    def _send(self, message: Message) -> None:
        line = _encode({"jsonrpc": "2.0", **message}).encode() + b"\n"
        if len(line) > self._MAX_REQUEST:
            raise ValueError(f"the request is over {self._MAX_REQUEST >> 20} MiB; put the data in a file with write_file")
        with self._writing, contextlib.suppress(BrokenPipeError, ValueError):  # the reader tells of the end
            self._input.write(line)
            self._input.flush()

    def _read(self) -> None:
        ahead: dict[int, dict[str, str]] = {}  # long streams, which come before their reply and are no JSON
        with cast(IO[bytes], self._process.stdout) as output:
            for line in output:
                if not line.endswith(b"\n"):
                    break
                message = json.loads(line)
                params = message.get("params")
                if message.get("method") == "raw":
                    ahead = {number: streams for number, streams in ahead.items() if number in self._waiting}
                    ahead.setdefault(params["id"], {})[params["name"]] = output.read(params["size"]).decode(errors="replace")
                elif params:
                    self._deliver(self._waiting.get(params["stream"]), message)
                else:
                    if streams := ahead.pop(message.get("id"), None):
                        message["result"].update(streams)
                    self._deliver(self._waiting.pop(message.get("id"), None), message)
        code = self._process.wait()
        self._ended = self._ended or f"kern-mcp has ended, with code {code}"
        for number in list(self._waiting):
            self._deliver(self._waiting.pop(number, None), {"error": {"message": self._ended}})

    @staticmethod
    def _deliver(to: Callable[[Message], object] | None, message: Message) -> None:
        if to is not None:
            with contextlib.suppress(RuntimeError):  # its event loop is closed
                to(message)

    def close(self) -> None:
        """Returns once every box has ended and the temporary files are gone."""
        if os.getpid() != self._owner:
            return
        self._ended = _CLOSED
        # Closing its input would not do, since a child of fork may hold that too.
        self._process.terminate()
        self._process.wait()
        with contextlib.suppress(BrokenPipeError):
            self._input.close()
