"""Runs untrusted code in a fresh, rootless Linux sandbox for each call.

from kern_sandbox import run_code
print(run_code("print(1)").stdout)
"""

from ._async import AsyncKernel, AsyncSandbox, run_code_async
from ._sync import Kernel, Sandbox, run_code
from ._types import Display, Entry, Fault, FileChange, Language, Mount, Options, Result, SandboxError

__all__ = [
    "AsyncKernel",
    "AsyncSandbox",
    "Display",
    "Entry",
    "Fault",
    "FileChange",
    "Kernel",
    "Language",
    "Mount",
    "Options",
    "Result",
    "Sandbox",
    "SandboxError",
    "run_code",
    "run_code_async",
]
