"""Times calls of kern-mcp over stdio, and of the Python SDK, for scripts/bench. The argument scales the number of rounds."""

import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from kern_sandbox import Sandbox, run_code

CHART = "import matplotlib.pyplot as plt\nplt.plot([1, 4, 9]); plt.title('squares');"
SCALE = float(sys.argv[1])
Call = Callable[[], object]


@contextlib.contextmanager
def server(**settings: object) -> Iterator[Callable[..., Any]]:
    variables = {**os.environ, **{f"KERN_MCP_{name}": str(value) for name, value in settings.items()}}
    with subprocess.Popen(["kern-mcp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=variables, text=True) as process:

        def call(code: str, language: str = "python", fault: str | None = None) -> Any:
            assert process.stdin and process.stdout
            params = {"name": "run_code", "arguments": {"code": code, "language": language}}
            print(
                json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}), file=process.stdin, flush=True
            )
            result = json.loads(process.stdout.readline())["result"]
            assert result["isError"] == bool(fault) and result["structuredContent"]["fault"] == fault, result
            return result

        yield call


def table(title: str, gap: float, rounds: int, subjects: dict[str, Call], in_a_row: int = 5) -> None:
    """Takes the subjects in turn. The first call of a turn only sets the pace."""
    times: dict[str, list[float]] = {label: [] for label in subjects}
    for _ in range(max(1, round(rounds * SCALE))):
        for label, call in subjects.items():
            call()
            for _ in range(in_a_row):
                time.sleep(gap)
                began = time.perf_counter()
                call()
                times[label].append((time.perf_counter() - began) * 1000)
    print(f"\n{title}:\n{'':34}{'median':>12}{'p90':>12}{'ratio':>8}")
    first = statistics.median(next(iter(times.values())))
    for label, each in times.items():
        median, high = statistics.median(each), sorted(each)[len(each) * 9 // 10]
        print(f"{label:34}{median:9.2f} ms{high:9.2f} ms{median / first:8.3f}", flush=True)


def fill(folder: str, files: int) -> str:
    for number in range(files):
        path = Path(folder, str(number // 100), str(number))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    return folder


def over_stdio() -> None:
    with server(PREWARM=0) as cold, server() as warm, server(KERNEL=1) as kernel, server(WORKSPACE=fill("many", 5000)) as many:
        for each in warm, many:
            each("1")
            time.sleep(2)  # for the imports, which would otherwise slow the other servers
        subjects: dict[str, Call] = {
            "KERN_MCP_PREWARM=0": lambda: cold("print(1)"),
            "default": lambda: warm("print(1)"),
            "default, 5,000 files": lambda: many("print(1)"),
            "KERN_MCP_KERNEL=1": lambda: kernel("print(1)"),
        }
        table("print(1) over stdio, 150 ms apart", 0.15, 8, subjects)
        table("print(1) over stdio, back to back", 0, 8, subjects)
        table("A chart, 2 s apart", 2, 2, {"KERN_MCP_PREWARM=0": lambda: cold(CHART), "default": lambda: warm(CHART)})
        for language, code in ("sh", "echo 1"), ("node", "console.log(1)"):
            pair: dict[str, Call] = {
                "KERN_MCP_PREWARM=0": partial(cold, code, language),
                "default": partial(warm, code, language),
            }
            table(f"{code}, 150 ms apart", 0.15, 3, pair)
        flood = "dd if=/dev/zero bs=100000 count=10000 2>/dev/null"
        outputs: dict[str, Call] = {
            "a pipe to cat, with no box": lambda: subprocess.run(f"{flood} | cat >/dev/null", shell=True, check=True),
            "run_code": lambda: warm(flood, "sh"),
        }
        table("1 GB of output", 0.15, 1, outputs, 3)


def overshoot() -> None:
    print("\nWhat a cell wrote before a cap of 50 MiB stopped it, beside 50,000 files:")
    with server(WORKSPACE=fill("full", 50_000), WORKSPACE_MAX_MB=50) as call:
        for label, code in {
            "files of 1 MiB": "data = bytes(2**20)\nfor n in range(1000): open(f'new/{n}', 'wb').write(data)",
            "one write of 500 MiB": "open('new/f', 'wb').write(bytes(500 * 2**20))",
        }.items():
            ratios = []
            for _ in range(max(1, round(10 * SCALE))):
                os.mkdir("full/new")
                call(code, fault="workspace_full")
                ratios.append(sum(path.stat().st_size for path in Path("full/new").iterdir()) / (50 << 20))
                shutil.rmtree("full/new")
            print(f"{label:34}median {statistics.median(ratios):.2f} of the cap, at most {max(ratios):.2f}")


def python_sdk() -> None:
    with Sandbox() as sandbox, sandbox.kernel() as kernel:
        time.sleep(2)
        calls: dict[str, Call] = {
            "run_code, a sandbox of its own": lambda: run_code("print(1)"),
            "Sandbox.run_code": lambda: sandbox.run_code("print(1)"),
            "Kernel.run_code": lambda: kernel.run_code("print(1)"),
        }
        table("print(1) from the Python SDK, 150 ms apart", 0.15, 4, calls)
        lines, data = "print(('x' * 79 + '\\n') * 100_000, end='')", os.urandom(8_000_000)
        large: dict[str, Call] = {
            "subprocess.run, with no box": lambda: subprocess.run([sys.executable, "-c", lines], capture_output=True, text=True),
            "stdout": lambda: sandbox.run_code(lines),
            "stdout, also streamed": lambda: sandbox.run_code(lines, on_stdout=len),
            "write_file and read_file": lambda: (sandbox.write_file("f", data), sandbox.read_file("f")),  # type: ignore[func-returns-value]
        }
        table("8 MB through the Python SDK", 0.15, 2, large)


over_stdio()
overshoot()
python_sdk()
