"""A code tool for LangChain, and an execution policy for its shell middleware. Only this module needs LangChain."""

import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from langchain.agents.middleware._execution import BaseExecutionPolicy
from langchain_core.tools import BaseTool, StructuredTool
from pydantic import BaseModel, ConfigDict, Field

from ._async import AsyncKernel, AsyncSandbox, call
from ._connection import Message, environment, executable
from ._sync import Kernel, Sandbox
from ._types import Language, Options, Result, SandboxError, parse_result

__all__ = ["KernExecutionPolicy", "code_tool"]


class _Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid")

    code: str = Field(description="The source to run.")
    language: Language = Field("python", description="What the code is written in.")


def code_tool(
    sandbox: Sandbox | AsyncSandbox | Kernel | AsyncKernel | None = None, *, name: str = "run_code", images: bool = False
) -> BaseTool:
    """Returns a tool that runs code in a sandbox or a kernel, by default in a new sandbox.

    The model reads what kern-mcp would tell it, and the message's artifact is the Result.
    Charts reach the model only with images, since some providers refuse an image from a tool.
    """
    target = sandbox or Sandbox()
    session = target._session
    kernel = target._number if isinstance(target, Kernel | AsyncKernel) else 0

    def request(code: str, language: Language) -> Message:
        return {"code": code, "language": language, "kernel": kernel if language == "python" else 0, "for_model": True}

    def run(code: str, language: Language = "python") -> tuple[Any, Result]:
        return _message(session.call("run", request(code, language)), images)

    async def run_async(code: str, language: Language = "python") -> tuple[Any, Result]:
        return _message(await call(session, "run", request(code, language)), images)

    return StructuredTool(
        name=name,
        description=session.call("contract", {"kernel": kernel}),
        args_schema=_Arguments,
        func=run,
        coroutine=run_async,
        response_format="content_and_artifact",
    )


def _message(reply: Message, images: bool) -> tuple[Any, Result]:
    blocks = reply.pop("content")
    if images:
        content = [
            b if b["type"] == "text" else {"type": "image", "base64": b["data"], "mime_type": b["mimeType"]} for b in blocks
        ]
        return content, parse_result(reply)
    return "\n".join(b.get("text", "[kern: an image, which you cannot see]") for b in blocks), parse_result(reply)


@dataclass
class KernExecutionPolicy(BaseExecutionPolicy):
    """Runs ShellToolMiddleware's shell in one box, with its workspace_root at /workspace."""

    options: Options = field(default_factory=Options)

    def __post_init__(self) -> None:
        super().__post_init__()
        for option, setting in [
            ("workspace", "the middleware's workspace_root"),
            ("timeout_s", "command_timeout"),
            ("max_output_bytes", "the policy's own max_output_bytes"),
            ("prewarm", "nothing, since there is only one box"),
        ]:
            if self.options.get(option) is not None:
                raise ValueError(f"a shell has no option {option}; in its place use {setting}")

    def spawn(self, *, workspace: Path, env: Mapping[str, str], command: Sequence[str]) -> subprocess.Popen[str]:
        """Returns once the image and the setup are done, which so count against no command's time."""
        variables = {**(self.options.get("env") or {}), **env}
        process = subprocess.Popen(
            [executable(), "--", *command],
            env=environment({**self.options, "workspace": workspace, "env": variables, "prewarm": 0}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            bufsize=1,
            start_new_session=True,  # the middleware kills the whole process group
        )
        try:
            assert process.stdout is not None
            if (line := process.stdout.readline()) != "\n":
                raise SandboxError((line + process.stdout.read()).removeprefix("error: ") or "kern-mcp has ended")
        except BaseException:
            with process:
                process.terminate()
            raise
        return process
