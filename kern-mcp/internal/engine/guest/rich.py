"""What a cell shows beyond its streams: values, figures and tracebacks. See runner.py for what it may import."""

import _io
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType, TracebackType
    from typing import Any

show: "Callable[[dict[str, bytes]], None]" = globals()["show"]  # from the runner

REPRESENTATIONS = {
    "image/png": "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
    "image/svg+xml": "_repr_svg_",
    "text/html": "_repr_html_",
    "text/markdown": "_repr_markdown_",
    "text/latex": "_repr_latex_",
    "application/json": "_repr_json_",
}
# Models take no larger image.
LONGEST_SIDE = 2000
loops: "list[Any]" = []


def encode(kind: str, data: object) -> bytes:
    if isinstance(data, tuple):  # with metadata
        data = data[0]
    if isinstance(data, bytes):
        return data
    if not isinstance(data, str):
        return str(__import__("json").dumps(data)).encode()
    if kind in ("image/png", "image/jpeg"):
        return bytes(__import__("binascii").a2b_base64(data))
    return data.encode(errors="backslashreplace")


def forms_of(value: "Any") -> "dict[str, bytes]":
    """Asks as Jupyter does. A form that fails is left out, since the plain one will do."""
    forms = {"text/plain": encode("", repr(value))}
    if isinstance(value, getattr(sys.modules.get("matplotlib.figure"), "Figure", ())):
        forms["image/png"] = draw(value)
        return forms
    for kind, method in [*REPRESENTATIONS.items(), ("", "_repr_mimebundle_")]:
        try:
            data = getattr(value, method)() if hasattr(type(value), method) else None
            if data is not None:
                bundle = {kind: data} if kind else data[0] if isinstance(data, tuple) else data
                forms.update({name: encode(name, bundle[name]) for name in bundle if name in REPRESENTATIONS})
        except Exception:
            continue
    return forms


def display(*values: object) -> None:
    """Shows each value, as the last expression of a cell is shown."""
    for value in values:
        show(forms_of(value))


def draw(figure: "Any") -> bytes:
    image = _io.BytesIO()
    dpi = min(figure.dpi, LONGEST_SIDE / max(figure.get_size_inches()))
    # Finding the tight bounds is a second drawing, and so only for what would be cut off.
    figure.savefig(image, format="png", dpi=dpi, pil_kwargs={"compress_level": 3})
    if spills(figure, dpi):
        image = _io.BytesIO()
        figure.savefig(image, format="png", dpi=dpi, pil_kwargs={"compress_level": 3}, bbox_inches="tight")
    figure.stale = False
    figure._kern_shown = True
    return image.getvalue()


def spills(figure: "Any", dpi: float) -> bool:
    content, (width, height) = figure.get_tightbbox(), figure.get_size_inches()
    return bool(min(content.x0, content.y0, width - content.x1, height - content.y1) * dpi < -1)


def show_figures(*_args: object, **_kwargs: object) -> None:
    """Shows and closes the open figures. It is also pyplot's show."""
    pyplot = sys.modules.get("matplotlib.pyplot")
    if not hasattr(pyplot, "get_fignums") or pyplot is None:
        return
    try:
        for figure in [pyplot.figure(number) for number in pyplot.get_fignums()]:
            is_empty = len(figure.get_children()) == 1
            if not is_empty and (figure.stale or not hasattr(figure, "_kern_shown")):
                display(figure)
    finally:
        pyplot.close("all")


class PyplotFinder:
    """Replaces pyplot.show once that is imported, so that charts before and after it stay apart."""

    def __init__(self) -> None:
        self.sought: set[str] = set()

    def find_spec(self, name: str, path: "Any", target: "Any" = None) -> "Any":
        self.sought.add(name.partition(".")[0])
        if name != "matplotlib.pyplot":
            return None
        spec = sys.modules["_frozen_importlib_external"].PathFinder.find_spec(name, path, target)
        if spec is not None:
            execute = spec.loader.exec_module

            def execute_and_patch(module: "Any") -> None:
                execute(module)
                module.show = show_figures

            spec.loader.exec_module = execute_and_patch
        return spec


def import_libraries() -> "set[str]":
    """Imports the heavy libraries and draws once, and returns the modules that were looked for. It exits if there are none."""
    finder: Any = sys.meta_path[0]
    environment = dict(os.environ)
    os.chdir("/")  # away from the workspace's matplotlibrc, which may be gone by the time of the cell
    found = []
    for name in ("numpy", "numpy.random", "pandas", "matplotlib.pyplot"):
        try:
            __import__(name)
            found.append(name)
        except ImportError:
            continue
    if not found or environment != os.environ:
        os._exit(1)
    if "matplotlib.pyplot" in found:
        pyplot = sys.modules["matplotlib.pyplot"]
        pyplot.plot([0, 1], label="0")
        pyplot.title("0")
        draw(pyplot.gcf())
        pyplot.close("all")
    os.chdir("/workspace")
    return set(finder.sought)


def await_value(coroutine: "Any") -> object:
    """Runs a cell that awaits. The cells of a kernel share one loop, as their tasks and locks need."""
    if not loops:
        loops.append(__import__("asyncio").new_event_loop())
        __import__("atexit").register(loops[0].close)
    task = loops[0].create_task(coroutine)
    try:
        return loops[0].run_until_complete(task)
    finally:
        task.cancel()


def is_own(path: str) -> bool:
    return path.startswith("/workspace/") or (path.startswith("/cell/") and path[6:-3].isdigit())


def workspace_modules(skip: int = 0) -> "dict[str, ModuleType]":
    modules = list(sys.modules.items())[skip:]
    return {name: module for name, module in modules if type(module) is type(sys) and is_own(str(vars(module).get("__file__")))}


def own_frames(trace: "TracebackType | None") -> "TracebackType | None":
    kept = []
    while trace is not None:
        if is_own(trace.tb_frame.f_code.co_filename):
            kept.append(trace)
        trace = trace.tb_next
    for entry in reversed(kept):
        trace = type(entry)(trace, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return trace


def report(error: BaseException) -> int:
    """Prints what ended a cell, with only the frames of the cell and of the workspace, and returns the exit code."""
    if isinstance(error, SystemExit):
        if error.code is None or isinstance(error.code, int):
            return (error.code or 0) & 0xFF
        print(error.code, file=sys.stderr)
        return 1
    pending: list[BaseException | None] = [error]
    seen = set()
    while pending:
        each = pending.pop()
        if isinstance(each, BaseException) and id(each) not in seen:
            seen.add(id(each))
            each.__traceback__ = own_frames(each.__traceback__)
            members = getattr(each, "exceptions", ())
            pending += [each.__cause__, each.__context__, *(members if isinstance(members, tuple) else ())]
    try:
        sys.excepthook(type(error), error, error.__traceback__)
    except Exception:
        sys.__excepthook__(type(error), error, error.__traceback__)
    return 130 if isinstance(error, KeyboardInterrupt) else 1
