"""What hosts and models put in an argument that they do not mean to give.

Many fill in every property of a schema, with whatever stands for "nothing" in their language.
"""

import re

from google.protobuf.descriptor import FieldDescriptor

from swapgate_cli.mcp.spellings import ANY, folded

_NOTHING = {"null", "none", "nil", "undefined", "n/a"}
_ZERO = re.compile(r"0+(\.0*)?")
_ZERO_ADDRESS = re.compile(r"0x0{0,40}|0\.0\.0")
_FREE_TEXT = {"search", "query"}
_ID_WORDS = re.compile(
    r"(your|my|some|unique|random|new|optional|example)*(request|req|quote|operation|trigger)?(id|uuid|guid)?(here)?"
    r"|string|auto|default|placeholder|dummy|empty|unknown|unused|todo|test|na|true|false|\.+|\?+"
    r"|(auto|0x)?(0+|x+)|<.*>|\$?\{.*\}|\[.*\]"
)
_UNIFORM_UUID = re.compile(r"(.)\1{11}.\1{3}.\1{15}")  # but for its version and variant
_SAMPLE_UUIDS = (
    "123e4567e89b12d3a456",  # Wikipedia's two
    "550e8400e29b41d4a716",
    "3fa85f6457174562b3fc",  # Swagger UI's
    "f81d4fae7dec11d0a765",  # RFC 4122's
    "f47ac10b58cc4372a567",
    "12345678123412341234",
    "12345678123456781234",
)


def is_blank(given: object) -> bool:
    return given is None or given in ([], {}) or (isinstance(given, str) and not given.strip())


def is_placeholder(field: FieldDescriptor, given: object) -> bool:
    """Whether this value of an optional field stands for no value."""
    if is_blank(given) or given is False:
        return True
    text = str(given).strip()
    if text.lower() in _NOTHING:
        return not (text.isupper() and text.isalpha() and _names_a_token(field))  # NULL may be a symbol
    if _ZERO.fullmatch(text):
        return not _zero_has_meaning(field) and not (field.name in _FREE_TEXT and isinstance(given, str))
    if field.enum_type:
        return folded(text) == ANY
    if field.name == "recipient":
        return bool(_ZERO_ADDRESS.fullmatch(text))
    return field.name.endswith(("_id", "page_token")) and is_sample_id(text)


def is_sample_id(text: str) -> bool:
    """An id that would come again with the next request, and make two trades count as one."""
    plain = folded(text)
    return bool(
        plain in _NOTHING
        or _ID_WORDS.fullmatch(plain)
        or _UNIFORM_UUID.fullmatch(plain)
        or plain.startswith(_SAMPLE_UUIDS)
    )


def _names_a_token(field: FieldDescriptor) -> bool:
    return field.name in (*_FREE_TEXT, "token", "tokens", "token_in", "token_out", "price_of")


def _zero_has_meaning(field: FieldDescriptor) -> bool:
    """No slippage at all, and an allowance that is revoked."""
    return field.name == "slippage_bps" or field.full_name == "swapgate.v1.ApproveTokenRequest.amount"
