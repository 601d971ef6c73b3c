"""Runs one generated test, and records the functions of the workspace that it enters."""

from __future__ import annotations

import faulthandler
import inspect
import os
import sys
import threading
import traceback
from pathlib import Path
from types import CodeType, FrameType

TEST_FILE = "test_differential.py"
work, target, module, seconds, broken = sys.argv[1:]
root = Path.cwd().resolve()
entered: set[CodeType] = set()


def note(frame: FrameType, event: str, _: object) -> None:
    if event == "call":
        entered.add(frame.f_code)


def is_the_tests_mistake(error: BaseException) -> bool:
    """A name or a signature that only one version has is no difference in behaviour."""
    raised_in = traceback.extract_tb(error.__traceback__)[-1].filename
    return raised_in == TEST_FILE and isinstance(error, (ImportError, NameError, AttributeError, TypeError))


def show(error: BaseException) -> None:
    """Prints the traceback without this runner's frame."""
    traceback.print_exception(type(error), error, error.__traceback__ and error.__traceback__.tb_next)


def main() -> int:
    path = root / target
    depth = module.count(".") + (path.name == "__init__.py")
    sys.path[:1] = [str(path.parents[depth]), str(root)]
    faulthandler.dump_traceback_later(int(seconds), exit=True)
    scope: dict[str, object] = {"__name__": "test_differential"}
    try:
        exec(compile(Path(work, "test").read_bytes(), TEST_FILE, "exec"), scope)
        test = scope.get("test_differential")
        if not inspect.isfunction(test) or inspect.signature(test).parameters or inspect.iscoroutinefunction(test):
            raise TypeError("the file must have a plain def test_differential() with no arguments")
    except BaseException as error:
        show(error)
        return int(broken)

    threading.setprofile(note)
    sys.setprofile(note)
    try:
        test()
    except BaseException as error:
        show(error)
        return int(broken) if is_the_tests_mistake(error) else 1
    finally:
        sys.setprofile(None)
    functions = [code for code in list(entered) if code.co_name != "<module>"]
    lines = {f"{os.path.relpath(os.path.realpath(code.co_filename), root)}:{code.co_firstlineno}\n" for code in functions}
    Path(work, "reached").write_text("".join(sorted(lines)), encoding="utf-8")
    return 0


sys.exit(main())
