#!python
"""The kern-mcp command of the wheel: becomes the executable that the package carries."""

import os
import signal
import sys
from importlib.util import find_spec


def main() -> None:
    package = find_spec("kern_sandbox")
    if package is None or package.origin is None:
        sys.exit("kern-mcp: the package kern_sandbox is missing; install its wheel again")
    program = os.path.join(os.path.dirname(package.origin), "bin", "kern-mcp")
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(program, [program, *sys.argv[1:]])


main()
