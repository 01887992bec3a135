"""Uniswap's default token list, fetched with npm and kept in the devnet's cache."""

from swapgate_devnet.packages import Package

_PACKAGE = Package(
    "@uniswap/default-token-list@22.21.0",
    "11efb39debab2f71e28ceca8ff74bd444677aea781d20bf7aa50ebe05612a70c",
    0.2,
    ("build/uniswap-default.tokenlist.json",),
)


def real_token_list():
    """The file's path."""
    return _PACKAGE.file("uniswap-default.tokenlist.json")
