"""Imports a part of a package without the rest."""

import sys
from importlib.util import find_spec, module_from_spec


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
