"""What the two kinds of sandbox share."""

import base64
import contextlib
import os
import queue
import weakref
from collections.abc import Callable, Coroutine, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from ._connection import Connection, Message, outcome
from ._types import Entry, HostPath, Options, SandboxError

OnOutput: TypeAlias = Callable[[str], object] | None

MAX_READ = 1 << 30


def command_params(argv: Sequence[str], stdin: str | bytes) -> Message:
    if isinstance(argv, str):
        raise TypeError('argv is a list of words; for a line of shell use run_code(line, language="sh")')
    return {"argv": list(argv), "stdin": base64.b64encode(_as_bytes(stdin)).decode()}


def _as_bytes(data: str | bytes) -> bytes:
    return data.encode() if isinstance(data, str) else data


class Session:
    """One kern-mcp, with blocking calls. It ends with close, with the last reference to it, or with the program."""

    def __init__(self, options: Options) -> None:
        self.connection = Connection(options)
        self.close = weakref.finalize(self, self.connection.close)
        self.places: dict[str, str] = {}  # the reply to open

    @property
    def workspace(self) -> Path:
        if not self.places:
            raise SandboxError("the sandbox has not started; use it in 'async with'")
        return Path(self.places["workspace"])

    def call(self, method: str, params: Message, on_stdout: OnOutput = None, on_stderr: OnOutput = None) -> Any:
        messages: queue.SimpleQueue[Message] = queue.SimpleQueue()
        with self.connection.call(method, params, messages.put, stream=bool(on_stdout or on_stderr)):
            while "method" in (message := messages.get()):
                output = message["params"]
                callback = on_stdout if output["name"] == "stdout" else on_stderr
                if callback and isinstance(pending := callback(output["text"]), Coroutine):
                    pending.close()
                    raise TypeError("the callback is a coroutine, which nothing here would run; use AsyncSandbox")
                self.connection.tell("ack", stream=output["stream"])
        return outcome(message)

    @contextlib.contextmanager
    def _spooled(self) -> Iterator[Path]:
        """File contents travel through a folder that no box sees, and only kern-mcp touches the workspace."""
        self.connection.check()
        path = Path(self.places["spool"], str(self.connection.new_number()))
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)

    def write_file(self, path: HostPath, data: str | bytes) -> None:
        with self._spooled() as spooled:
            spooled.write_bytes(_as_bytes(data))
            self.call("upload", {"path": path, "host": spooled})

    def read_file(self, path: HostPath, max_bytes: int) -> bytes:
        with self._spooled() as spooled:
            self.call("download", {"path": path, "host": spooled, "max_bytes": max_bytes})
            return spooled.read_bytes()

    def list_files(self, path: HostPath) -> list[Entry]:
        return [Entry(**entry) for entry in self.call("list", {"path": path})]

    def snapshot(self, archive: HostPath) -> None:
        self.call("snapshot", {"host": os.path.abspath(archive)})

    def restore(self, archive: HostPath) -> None:
        self.call("restore", {"host": os.path.abspath(archive)})
