"""The asyncio interface. Cancelling a task ends its cell."""

from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._connection import Message, outcome
from ._session import MAX_READ, OnOutput, Session, command_params
from ._types import Entry, HostPath, Language, Options, Result, parse_result

if TYPE_CHECKING:
    from typing_extensions import Unpack


async def call(session: Session, method: str, params: Message, on_stdout: OnOutput = None, on_stderr: OnOutput = None) -> Any:
    import asyncio  # here, since it takes longer to import than a cell takes to run

    loop = asyncio.get_running_loop()
    messages: asyncio.Queue[Message] = asyncio.Queue()

    def deliver(message: Message) -> None:
        loop.call_soon_threadsafe(messages.put_nowait, message)

    with session.connection.call(method, params, deliver, stream=bool(on_stdout or on_stderr)):
        while "method" in (message := await messages.get()):
            output = message["params"]
            callback = on_stdout if output["name"] == "stdout" else on_stderr
            if callback and isinstance(pending := callback(output["text"]), Awaitable):
                await pending
            session.connection.tell("ack", stream=output["stream"])
    return outcome(message)


async def _in_thread(work: Callable[..., Any], *args: object) -> Any:
    import asyncio

    return await asyncio.to_thread(work, *args)


class AsyncSandbox:
    """Sandbox, with coroutines for methods. Callbacks may be coroutines too.

    It starts in the background. 'async with', or else the first call, raises SandboxError if no box can start.
    """

    def __init__(self, **options: "Unpack[Options]") -> None:
        self._session = Session(options)

    async def __aenter__(self) -> "AsyncSandbox":
        try:
            await self._opened()
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *_exception: object) -> None:
        await self.close()

    async def _opened(self) -> Session:
        self._session.places = self._session.places or await call(self._session, "open", {})
        return self._session

    async def close(self) -> None:
        await _in_thread(self._session.close)

    @property
    def workspace(self) -> Path:
        return self._session.workspace

    async def run_code(
        self,
        code: str,
        language: Language = "python",
        *,
        timeout_s: float | None = None,
        on_stdout: OnOutput = None,
        on_stderr: OnOutput = None,
    ) -> Result:
        params = {"code": code, "language": language, "timeout_s": timeout_s}
        return parse_result(await call(self._session, "run", params, on_stdout, on_stderr))

    async def run(
        self,
        argv: Sequence[str],
        *,
        stdin: str | bytes = b"",
        timeout_s: float | None = None,
        on_stdout: OnOutput = None,
        on_stderr: OnOutput = None,
    ) -> Result:
        params = {**command_params(argv, stdin), "timeout_s": timeout_s}
        return parse_result(await call(self._session, "run", params, on_stdout, on_stderr))

    async def write_file(self, path: HostPath, data: str | bytes) -> None:
        await _in_thread((await self._opened()).write_file, path, data)

    async def read_file(self, path: HostPath, *, max_bytes: int = MAX_READ) -> bytes:
        return bytes(await _in_thread((await self._opened()).read_file, path, max_bytes))

    async def list_files(self, path: HostPath = ".") -> list[Entry]:
        return list(await _in_thread(self._session.list_files, path))

    async def snapshot(self, archive: HostPath) -> None:
        await _in_thread(self._session.snapshot, archive)

    async def restore(self, archive: HostPath) -> None:
        await _in_thread(self._session.restore, archive)

    def kernel(self) -> "AsyncKernel":
        return AsyncKernel(self._session)


class AsyncKernel:
    """Kernel, with coroutines for methods. Cancelling a task interrupts its cell."""

    def __init__(self, session: Session) -> None:
        self._session, self._number = session, session.connection.new_number()

    async def __aenter__(self) -> "AsyncKernel":
        return self

    async def __aexit__(self, *_exception: object) -> None:
        await self.close()

    async def run_code(
        self, code: str, *, timeout_s: float | None = None, on_stdout: OnOutput = None, on_stderr: OnOutput = None
    ) -> Result:
        params = {"code": code, "kernel": self._number, "timeout_s": timeout_s}
        return parse_result(await call(self._session, "run", params, on_stdout, on_stderr))

    async def close(self) -> None:
        if self._session.close.alive:
            await call(self._session, "close_kernel", {"kernel": self._number})


async def run_code_async(code: str, language: Language = "python", **options: "Unpack[Options]") -> Result:
    """Runs code in a sandbox of its own, which is closed afterwards."""
    options.setdefault("prewarm", 0)
    async with AsyncSandbox(**options) as sandbox:
        return await sandbox.run_code(code, language)
