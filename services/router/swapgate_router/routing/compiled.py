"""Lets the search run as the machine code that mypyc has made of this very source.

The install builds it (hatch_build.py) in a folder that is named for a digest of all that the compiler read.
So after an edit no build is found, and the source runs as it is, several times slower. Only the router
and its search processes use the build: the signer, which shares the pools' maths, always runs the source.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec
from importlib.util import source_hash, spec_from_file_location
from pathlib import Path
from types import ModuleType

_ROUTING = "swapgate_router.routing"
_SEARCH = "balance book costs curves detours gas graph market packing paths portions pricing search splits"

MODULES = (
    "swapgate.protocols.swap_math",
    "swapgate.protocols.tick_math",
    *(f"{_ROUTING}.{name}" for name in _SEARCH.split()),
)
TYPES = (
    "swapgate.core.addresses",
    "swapgate.core.amounts",
    "swapgate.protocols.pools",
    *(f"{_ROUTING}.{name}" for name in ("hooked", "messages", "taxes")),
)
"""What the compiler reads beside MODULES. It builds in their constants, and the order of their fields."""
LIBRARY = "swapgate_search"
BUILDS = Path(__file__).with_name("builds")


def source(module: str, library: Path) -> Path:
    """`library` is the folder of the package `swapgate`."""
    package, *rest = module.split(".")
    root = library if package == "swapgate" else Path(__file__).parents[1]
    return root.joinpath(*rest).with_suffix(".py")


def build_folder(library: Path) -> Path:
    """Where the build of the present source, for this Python, is or would be."""
    # Python's own hash for its bytecode files. hashlib would load OpenSSL into the search process.
    digests = [source_hash(source(module, library).read_bytes()) for module in (*MODULES, *TYPES)]
    return BUILDS / source_hash(b"".join([EXTENSION_SUFFIXES[0].encode(), *digests])).hex()


def current_build() -> Path | None:
    import swapgate  # the install loads this file before the package exists

    folder = build_folder(Path(swapgate.__file__).parent)
    return folder if folder.is_dir() else None


def use() -> None:
    """Compiled modules call each other directly, so this must come before any of them is imported."""
    assert not sys.modules.keys() & set(MODULES)
    if folder := current_build():
        sys.meta_path.insert(0, _Finder(folder))


class _Finder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in MODULES and name != f"{LIBRARY}__mypyc":
            return None
        return spec_from_file_location(name, self._folder / (name.replace(".", "/") + EXTENSION_SUFFIXES[0]))
