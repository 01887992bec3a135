"""On a process's PYTHONPATH, makes it write what it has loaded to the file $MODULE_REPORT when it exits."""

import atexit
import ctypes
import json
import os
import sys

_PR_GET_DUMPABLE = 3
_imported_while_open = []


def _note_import(event, arguments):
    if event == "import" and sys.platform == "linux" and _prctl(_PR_GET_DUMPABLE, 0, 0, 0, 0):
        _imported_while_open.append(arguments[0])


def _write():
    modules = {
        name: vars(module) for name, module in list(sys.modules.items()) if hasattr(module, "__dict__")
    }
    files = {name: each["__file__"] for name, each in modules.items() if each.get("__file__")}
    with open(os.environ["MODULE_REPORT"], "w") as report:  # noqa: PTH123
        json.dump({"files": files, "imported_while_open": _imported_while_open}, report)


_prctl = getattr(ctypes.CDLL(None), "prctl", None)
sys.addaudithook(_note_import)
atexit.register(_write)
