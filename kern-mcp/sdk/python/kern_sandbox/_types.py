"""What calls take and return."""

import base64
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypedDict

HostPath: TypeAlias = str | os.PathLike[str]
Language: TypeAlias = Literal["python", "bash", "sh", "node"]
Fault: TypeAlias = Literal["timeout", "oom", "pids_limit", "escape_blocked", "killed", "workspace_full"]


class SandboxError(RuntimeError):
    """The sandbox cannot start, is closed, or refuses a request. What a cell does is never one."""


@dataclass(frozen=True)
class Mount:
    """Shows a host file or folder to every box."""

    source: HostPath
    target: str
    writable: bool = False


class Options(TypedDict, total=False):
    """A sandbox's options. One that is left out, or None, takes its KERN_MCP_ variable, or else its default."""

    image: str | None
    setup: str | None
    workspace: HostPath | None
    workspace_max_mb: int | None
    memory_mb: int | None
    tmpfs_mb: int | None
    cpus: float | None
    timeout_s: float | None
    profiles: Sequence[str] | None
    mounts: Sequence[Mount] | None
    env: Mapping[str, str] | None
    user: str | None
    egress_allow: Sequence[str] | None
    prewarm: int | None
    max_output_bytes: int | None
    quiet: bool | None


@dataclass(frozen=True, repr=False)
class Display:
    """One value that a cell has shown, in each form that it has."""

    data: Mapping[str, bytes]
    """By media type."""

    def _text(self, media_type: str) -> str | None:
        return self.data[media_type].decode(errors="replace") if media_type in self.data else None

    @property
    def text(self) -> str:
        return self._text("text/plain") or ""

    @property
    def png(self) -> bytes | None:
        return self.data.get("image/png")

    @property
    def jpeg(self) -> bytes | None:
        return self.data.get("image/jpeg")

    @property
    def svg(self) -> str | None:
        return self._text("image/svg+xml")

    @property
    def html(self) -> str | None:
        return self._text("text/html")

    @property
    def markdown(self) -> str | None:
        return self._text("text/markdown")

    @property
    def latex(self) -> str | None:
        return self._text("text/latex")

    @property
    def json(self) -> Any:
        return json.loads(self._text("application/json") or "null")

    def __repr__(self) -> str:
        return f"Display({self.text[:80]!r}, forms={sorted(self.data)})"


@dataclass(frozen=True)
class FileChange:
    """What has become of a file of the workspace during a call."""

    path: str
    size: int
    change: Literal["created", "modified", "deleted"]


@dataclass(frozen=True)
class Entry:
    """One line of a listing."""

    path: str
    size: int
    kind: Literal["file", "folder", "link", "fifo", "socket", "device"]


@dataclass(frozen=True)
class Result:
    """How a cell or a command ended."""

    stdout: str
    stderr: str
    exit_code: int
    fault: Fault | None
    """Why the sandbox stopped it. No cell can fake this."""
    fault_detail: str
    results: list[Display]
    files: list[FileChange]
    truncated: bool
    """Whether the middle of a stream was left out."""
    notes: list[str]
    duration_ms: float

    @property
    def success(self) -> bool:
        return self.exit_code == 0 and self.fault is None


def parse_result(reply: dict[str, Any]) -> Result:
    shown = [Display({kind: base64.b64decode(data) for kind, data in forms.items()}) for forms in reply.get("results", ())]
    files = [FileChange(**change) for change in reply["files"]]
    return Result(**{"notes": [], **reply, "fault": reply["fault"] or None, "results": shown, "files": files})
