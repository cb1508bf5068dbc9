"""The blocking interface."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ._session import MAX_READ, OnOutput, Session, command_params
from ._types import Entry, HostPath, Language, Options, Result, parse_result

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Sandbox:
    """A workspace, and a fresh box around it for each call. Threads may call side by side.

    It is ready when the constructor returns, which raises SandboxError if no box can start.
    """

    def __init__(self, **options: "Unpack[Options]") -> None:
        self._session = Session(options)
        try:
            self._session.places = self._session.call("open", {})
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "Sandbox":
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends every box, and removes the workspace if it is temporary."""
        self._session.close()

    @property
    def workspace(self) -> Path:
        """The host folder that boxes see as /workspace. Cells can plant links there, so prefer read_file and write_file."""
        return self._session.workspace

    def run_code(
        self,
        code: str,
        language: Language = "python",
        *,
        timeout_s: float | None = None,
        on_stdout: OnOutput = None,
        on_stderr: OnOutput = None,
    ) -> Result:
        """Runs code in a fresh box. The callbacks get all of the output as it comes, on the caller's thread."""
        params = {"code": code, "language": language, "timeout_s": timeout_s}
        return parse_result(self._session.call("run", params, on_stdout, on_stderr))

    def run(
        self,
        argv: Sequence[str],
        *,
        stdin: str | bytes = b"",
        timeout_s: float | None = None,
        on_stdout: OnOutput = None,
        on_stderr: OnOutput = None,
    ) -> Result:
        """Runs a program in a fresh box. No shell reads its arguments."""
        params = {**command_params(argv, stdin), "timeout_s": timeout_s}
        return parse_result(self._session.call("run", params, on_stdout, on_stderr))

    def write_file(self, path: HostPath, data: str | bytes) -> None:
        """Creates or replaces a file of the workspace, with its folders."""
        self._session.write_file(path, data)

    def read_file(self, path: HostPath, *, max_bytes: int = MAX_READ) -> bytes:
        """Reads a regular file of the workspace, and refuses a larger one."""
        return self._session.read_file(path, max_bytes)

    def list_files(self, path: HostPath = ".") -> list[Entry]:
        """Lists all that is below a folder of the workspace."""
        return self._session.list_files(path)

    def snapshot(self, archive: HostPath) -> None:
        """Saves the workspace as a tar file on the host."""
        self._session.snapshot(archive)

    def restore(self, archive: HostPath) -> None:
        """Makes the workspace hold just what a snapshot does."""
        self._session.restore(archive)

    def kernel(self) -> "Kernel":
        """Returns a new Python interpreter that keeps its variables from cell to cell."""
        return Kernel(self._session)


class Kernel:
    """One Python interpreter in one box. Its cells run in turn."""

    def __init__(self, session: Session) -> None:
        self._session, self._number = session, session.connection.new_number()

    def __enter__(self) -> "Kernel":
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def run_code(
        self, code: str, *, timeout_s: float | None = None, on_stdout: OnOutput = None, on_stderr: OnOutput = None
    ) -> Result:
        """Runs a cell. A timeout interrupts it; if the variables are lost, the result's notes say so."""
        params = {"code": code, "kernel": self._number, "timeout_s": timeout_s}
        return parse_result(self._session.call("run", params, on_stdout, on_stderr))

    def close(self) -> None:
        """Waits for the cells that have been sent, and ends the interpreter."""
        if self._session.close.alive:
            self._session.call("close_kernel", {"kernel": self._number})


def run_code(code: str, language: Language = "python", **options: "Unpack[Options]") -> Result:
    """Runs code in a sandbox of its own, which is closed afterwards."""
    options.setdefault("prewarm", 0)
    with Sandbox(**options) as sandbox:
        return sandbox.run_code(code, language)
