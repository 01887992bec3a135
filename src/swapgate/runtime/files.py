"""Reads the files that people write, with errors that name the file, the key and the cause."""

import re
import tomllib
import unicodedata
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from swapgate.core.access_settings import ISSUED_TOKEN
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.text import printable

Model = TypeVar("Model", bound=BaseModel)

_CAUSES = {
    "extra_forbidden": "unknown key",
    "missing": "this key is required",
    "model_type": "must be a table",
    "dict_type": "must be a table",
    "tuple_type": "must be a list",
    "too_short": "must not be empty",
}


def config_error(source: Path | str, problem: str) -> SwapgateError:
    """A token that was pasted in the place of a path, an address or a key is not repeated."""
    return SwapgateError(Code.INVALID_CONFIG, ISSUED_TOKEN.sub("<a token>", f"{source}: {problem}"))


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise config_error(path, f"cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise config_error(path, "is not UTF-8 text. Save it as UTF-8.") from None


def read_toml(path: Path) -> dict[str, Any]:
    return parse_toml(read_text(path), path)


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    """Keys come back in lower case, but for addresses, whose case is a checksum. Floats are Decimals."""
    try:
        table: dict[str, Any] = _fold_keys(tomllib.loads(text, parse_float=Decimal), path)
    except tomllib.TOMLDecodeError as error:
        raise config_error(path, f"is not valid TOML: {error}.{_stray_character(text, str(error))}") from None
    except (ValueError, ArithmeticError, RecursionError):
        raise config_error(path, "has a number that is too long, or values nested too deeply.") from None
    return table


def validate(model: type[Model], values: Mapping[str, Any], source: Path | str) -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        errors = error.errors(include_input=False)
        # A list whose only item is wrong is also called too short, which would mislead.
        parents = {e["loc"][:-1] for e in errors}
        problems = [
            (printable(".".join(map(str, e["loc"])), 200), _CAUSES.get(e["type"], e["msg"]))
            for e in errors
            if not (e["type"] == "too_short" and e["loc"] in parents)
        ][:5]
        text = "; ".join(f"{key}: {cause}" if key else cause for key, cause in problems)
        raise config_error(source, text.replace("Value error, ", "") + ".") from None


def _stray_character(text: str, error: str) -> str:
    """Text copied from a web page brings spaces and quotes that look right in an editor."""
    if not (place := re.search(r"at line (\d+), column (\d+)", error)):
        return ""
    character = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
    if character.isascii():
        return ""
    return f" Retype the character there, a {unicodedata.name(character, 'control code').lower()}."


def _fold_keys(value: Any, path: Path) -> Any:
    if isinstance(value, list):
        return [_fold_keys(item, path) for item in value]
    if not isinstance(value, dict):
        return value
    folded: dict[str, Any] = {}
    spellings: dict[str, str] = {}
    for key, item in value.items():
        if spellings.setdefault(key.lower(), key) != key:
            raise config_error(path, f"{printable(key, 60)} stands twice, in different letter case.")
        folded[key if key.lower().startswith("0x") else key.lower()] = _fold_keys(item, path)
    return folded
