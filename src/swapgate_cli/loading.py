"""Makes a command's imports quick."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec, module_from_spec


@contextmanager
def loading() -> Iterator[None]:
    """Modules are never garbage, yet the collector would walk them many times, and again at exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def postpone(package: str) -> None:
    """Lets modules of a package be imported, and runs its `__init__` only when a name in that is asked for.

    `importlib.util.LazyLoader` would run it at the first import of such a module.
    """
    if package in sys.modules or not (spec := find_spec(package)) or not (loader := spec.loader):
        return
    module = sys.modules[package] = module_from_spec(spec)

    def load(name: str) -> object:
        del module.__getattr__
        loader.exec_module(module)
        return getattr(module, name)

    vars(module)["__getattr__"] = load
    parent, _, child = package.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, module)
