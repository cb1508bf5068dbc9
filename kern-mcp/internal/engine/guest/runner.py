"""Runs Python cells inside a box, for the engine at the other end of the pipes in /cell.

It must work on Python 3.8, and imports only what is built in or loaded already, so
that a module in the workspace shadows here as it would for any script.
"""

import _ast
import _io
import _signal  # type: ignore[import-not-found]
import _thread
import atexit
import builtins
import gc
import os
import sys
from os import getpid, read, write

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType
    from typing import Any

WORKSPACE = "/workspace"
TOP_LEVEL_AWAIT = 0x2000
COROUTINE = 0x80
Module = type(sys)

pid = getpid()
requests = os.open("/cell/requests", os.O_RDONLY)
events = os.open("/cell/events", os.O_WRONLY)
event_lock = _thread.allocate_lock()
in_cell = False
emitter = 0  # the thread that is writing an event
interrupt_is_due = False


def emit(event: bytes) -> None:
    """Puts off an interrupt, since the engine would take what follows half an event for the rest of it."""
    global emitter, interrupt_is_due
    with event_lock:
        emitter = _thread.get_ident()
        try:
            rest = memoryview(event)
            while rest:
                rest = rest[write(events, rest) :]
        finally:
            emitter = 0
        if interrupt_is_due:
            interrupt_is_due = False
            raise KeyboardInterrupt


def show(forms: "dict[str, bytes]") -> None:
    emit(b"".join(b"form %s %d\n%s" % (kind.encode(), len(data), data) for kind, data in forms.items()) + b"show\n")


def load_rich() -> "Any":
    module = Module("kern_rich")
    vars(module)["show"] = show
    with open("/cell/rich.py", "rb") as source:
        exec(compile(source.read(), source.name, "exec"), vars(module))
    return module


rich = load_rich()


def interrupt(_number: int, _frame: "FrameType | None") -> None:
    global interrupt_is_due
    if in_cell and emitter == _thread.get_ident():
        interrupt_is_due = True
    elif in_cell:
        raise KeyboardInterrupt


def compile_cell(source: str, path: str) -> "tuple[CodeType, CodeType | None]":
    """Splits off the last expression, unless a semicolon follows it."""
    tree: Any = compile(source, path, "exec", _ast.PyCF_ONLY_AST | TOP_LEVEL_AWAIT, True)
    last: Any = None
    if tree.body and isinstance(tree.body[-1], _ast.Expr):
        node: Any = tree.body[-1]
        if not source.split("\n")[node.end_lineno - 1].encode()[node.end_col_offset :].lstrip().startswith(b";"):
            last = _ast.Expression(tree.body.pop().value)
    return compile(tree, path, "exec", TOP_LEVEL_AWAIT, True), last and compile(last, path, "eval", TOP_LEVEL_AWAIT, True)


def evaluate(code: "CodeType", scope: "dict[str, Any]") -> object:
    value = eval(code, scope)
    return rich.await_value(value) if code.co_flags & COROUTINE else value


def run_cell(path: str, scope: "dict[str, Any]") -> int:
    """Returns the exit code that the cell would have as a script."""
    global in_cell
    with open(path, "rb", 0) as file:
        source = file.read().decode().replace("\r\n", "\n").replace("\r", "\n")
    code = 0
    try:
        try:
            in_cell = True
            body, last = compile_cell(source, path)
            evaluate(body, scope)
            value = last and evaluate(last, scope)
            if value is not None:
                rich.display(value)
        finally:
            in_cell = False
    except BaseException as error:
        code = rich.report(error)
    try:
        try:
            in_cell = True
            rich.show_figures()
        finally:
            in_cell = False
    except BaseException as error:
        code = rich.report(error)
    return code


def flush(*files: "Any") -> None:
    for file in files:
        try:  # noqa: SIM105 - contextlib is not loaded
            file.flush()
        except Exception:
            pass


def finalize(scope: "dict[str, Any]", modules_before: int) -> None:
    """Does what a cell could see of the interpreter's own exit, which takes far longer than a brief cell."""
    atexit._run_exitfuncs()
    scopes: list[Any] = [scope, *map(vars, rich.workspace_modules(modules_before).values())]
    # Data goes first, newest first, so that a file is closed before the one that it wraps, and __del__ finds its imports.
    for each in scopes:
        for name in reversed(list(each)):
            if not name.startswith("__") and not isinstance(each.get(name), (Module, type, type(flush))):
                each.pop(name, None)
    flush(*[found for found in gc.get_objects() if issubclass(type(found), _io._IOBase)])
    gc.collect()
    if "ctypes" in sys.modules:
        sys.modules["ctypes"].CDLL(None).fflush(None)


def end_others() -> None:
    try:  # noqa: SIM105
        os.kill(-1, _signal.SIGKILL)
    except ProcessLookupError:
        pass


def rehearse() -> None:
    """Touches the code that a cell needs, so that the cell does not wait for it to be paged in."""
    for code in compile_cell("x = [str(1)]\nprint(x, end='', file=sink)", "<rehearsal>"):
        evaluate(code, rehearsal) if code else None
    rich.forms_of(1)
    gc.freeze()  # what is here now is never garbage, and finalize need not look at it


rehearsal: "dict[str, Any]" = {"sink": _io.StringIO()}


class Main(Module):  # type: ignore[misc,valid-type]
    """A cell has no __file__, beside which it might save its work. The module has, for multiprocessing to start children from."""


class WholeWriter(_io.FileIO):
    """An unbuffered text stream drops the rest of a write that a signal cuts short, as pausing the box does."""

    def write(self, data: "Any") -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        while rest:
            rest = rest[super().write(rest) or 0 :]
        return size


def open_stream(name: str, number: int, errors: str) -> None:
    raw = WholeWriter(number, "w", closefd=False)
    raw.name = f"<{name}>"
    stream = _io.TextIOWrapper(raw, "utf-8", errors, write_through=True)
    vars(stream)["mode"] = "w"
    vars(sys).update({name: stream, f"__{name}__": stream})


def serve() -> None:
    for number, (path, flags) in enumerate([("/dev/null", os.O_RDONLY), ("/cell/out", os.O_WRONLY), ("/cell/err", os.O_WRONLY)]):
        opened = os.open(path, flags)
        os.dup2(opened, number)
        os.close(opened)
    open_stream("stdout", 1, "surrogateescape")
    open_stream("stderr", 2, "backslashreplace")
    _signal.signal(_signal.SIGINT, interrupt)
    vars(builtins)["display"] = rich.display
    sys.meta_path.insert(0, rich.PyplotFinder())
    sys.path[:] = filter(None, sys.path)
    main = sys.modules["__main__"] = Main("__main__")
    scope: dict[str, Any] = main.__dict__
    scope["__builtins__"] = builtins
    rehearse()
    emit(b"ready\n")

    verb, _, path = read(requests, 256).decode().strip().partition(" ")
    if verb == "import":
        show({"text/plain": " ".join(rich.import_libraries()).encode()})
        gc.collect()
        rehearse()
        emit(b"ready\n")
        verb, _, path = read(requests, 256).decode().strip().partition(" ")
    sys.path.insert(0, "")
    if verb == "run":
        Main.__file__ = path
    modules_before = len(sys.modules)
    while verb:
        sys.path_importer_cache.pop(WORKSPACE, None)
        code = run_cell(path, scope)
        # A child of fork has nothing to report, and only the interpreter knows how to end threads.
        if getpid() != pid or (verb == "run" and _thread._count()):
            sys.exit(code)
        if verb == "run":
            finalize(scope, modules_before)
            end_others()
        flush(sys.stdout, sys.stderr)
        try:
            emit(b"done %d\n" % code)
        except OSError:  # the cell has closed the pipe
            sys.exit(code)
        verb, _, path = read(requests, 256).decode().strip().partition(" ")


serve()
