"""Rows of SaucerSwap's pool lists, and a host that serves them both as the API and as a mirror node."""

import time
from contextlib import aclosing, contextmanager
from math import isqrt

import pytest
from aiohttp import web

from swapgate.core.errors import SwapgateError
from swapgate.core.hedera import long_zero
from swapgate.protocols import saucerswap_v1, v2_pair, v3_pool
from swapgate.protocols.abi import encode, from_hex, to_hex
from swapgate.protocols.tick_math import tick_at_sqrt_price
from swapgate.v1 import discovery_pb2 as pb
from swapgate.v1.mirror_pb2 import ReadPair, TokenPair, WatchPoolsRequest

KEY = "3f9c1d2e-secret-key"


def token(number, symbol, price=1.0, name=None, decimals=6, **more):
    fields = {"id": f"0.0.{number}", "symbol": symbol, "name": name or symbol, "decimals": decimals}
    return fields | {"priceUsd": price, "isFeeOnTransferToken": 0} | more


WHBAR = token(1456986, "HBAR", 0.1, "WHBAR [new]", 8)
USDC = token(456858, "USDC", name="USD Coin")
SAUCE = token(731861, "SAUCE", 0.02)


def pool(number, a, b, usd=100_000, fee=3000, **more):
    """A full-range pool with `usd` on each side."""
    a, b = sorted((a, b), key=lambda each: int(each["id"][4:]))
    x, y = (round(usd / each["priceUsd"] * 10 ** each["decimals"]) for each in (a, b))
    row = {"contractId": f"0.0.{number}", "tokenA": a, "tokenB": b, "amountA": str(x), "amountB": str(y)}
    return (
        row | {"fee": fee, "sqrtRatioX96": str(isqrt((y << 192) // x)), "liquidity": str(isqrt(x * y))} | more
    )


def v1_pair(number, a, b, usd=100_000):
    row = pool(number, a, b, usd)
    reserves = {f"tokenReserve{side}": row[f"amount{side}"] for side in "AB"}
    return {key: row[key] for key in ("contractId", "tokenA", "tokenB")} | reserves


def address_of(row):
    """As a factory gives it: not the id in long-zero form."""
    return "0xff" + long_zero(row["contractId"])[4:]


def _sides(row):
    """Each token's address and amount, in the contract's order."""
    amounts = (row.get(f"amount{side}") or row[f"tokenReserve{side}"] for side in "AB")
    return sorted(
        (long_zero(row[f"token{s}"]["id"]), abs(int(n))) for s, n in zip("AB", amounts, strict=True)
    )


class Hosts:
    """The chain has the V2 `pools` and the V1 `pairs`. The API lists them, or its own `rows` for V2.

    `reply`, an async function, answers in the API's place. `keys` has the key of each request for V2's list.
    The mirror node fails each path that holds one of the `broken` texts.
    """

    def __init__(self):
        self.url = ""
        self.pools = [pool(1, WHBAR, USDC), pool(2, WHBAR, SAUCE, 5000)]
        self.pairs = [v1_pair(1001, WHBAR, token(1001, "DUST"), 1)]
        self.rows = None
        self.headers = {}
        self.reply = None
        self.tokens = {}
        self.broken = []
        self.keys = []
        self.others = []

    def fail(self, status, body="", **headers):
        async def reply():
            return web.Response(status=status, text=body, headers=self.headers | headers)

        self.reply = reply

    async def answer(self, request):
        if request.path in ("/v2/pools", "/pools"):
            if is_v2 := request.path == "/v2/pools":
                self.keys.append(request.headers.get("x-api-key"))
            rows = (self.rows or self.pools) if is_v2 else self.pairs
            return await self.reply() if self.reply else web.json_response(rows, headers=self.headers)
        self.others.append(request.path)
        if any(text in request.path for text in self.broken):
            return web.Response(status=502)
        if found := await self._mirror(request):
            return web.json_response(found)
        return web.json_response({"_status": {"messages": [{"message": "Not found"}]}}, status=404)

    async def _mirror(self, request):
        match request.path.split("/")[3:]:
            case ["blocks"]:
                return {"blocks": [{"number": 1, "timestamp": {"to": f"{time.time():.3f}"}}]}
            case ["contracts", "call"]:
                call = await request.json()
                return {"result": to_hex(self._call(call["to"], from_hex(call["data"])))}
            case ["contracts", "results", "logs"]:
                return {"logs": []}
            case ["contracts", factory, "results", "logs"]:
                return {"logs": [_created(factory, i, row) for i, row in enumerate(self.pools, 1)]}
            case ["contracts", name]:
                row = self._row(name)
                return {"contract_id": row["contractId"], "evm_address": address_of(row)}
            case ["accounts", name, "tokens"]:
                held = _sides(self._row(name))
                return {"tokens": [{"token_id": f"0.0.{int(t, 16)}", "balance": n} for t, n in held]}
            case ["tokens", name]:
                described = (row[side] for row in (*self.pools, *self.pairs) for side in ("tokenA", "tokenB"))
                own = next((each for each in described if each["id"] == name), None)
                return self.tokens.get(name) or (own and own | {"token_id": name, "type": "FUNGIBLE_COMMON"})

    def _row(self, name):
        wanted = f"0.0.{int(name[4:], 16)}" if name.startswith("0x") else name
        return next(row for row in (*self.pools, *self.pairs) if row["contractId"] == wanted)

    def _call(self, to, data):
        if data[:4] == saucerswap_v1.GET_PAIR.selector:
            ids = {f"0.0.{int(each, 16)}" for each in saucerswap_v1.GET_PAIR.arguments(data)}
            rows = (row for row in self.pairs if {row["tokenA"]["id"], row["tokenB"]["id"]} == ids)
            return encode(["address"], [next(map(address_of, rows), f"0x{0:040x}")])
        if not to.startswith("0xff"):  # the factory has no such pool, and TickLens finds no ticks
            return bytes(64) if data[:4].hex() != "351fb478" else encode(["uint8[]"], [[]])
        row = self._row(to)
        if data == v2_pair.RESERVES.selector:
            return encode(["uint112", "uint112"], [amount for _, amount in _sides(row)])
        if data == v3_pool.LIQUIDITY.selector:
            return encode(["uint128"], [int(row["liquidity"])])
        return encode(["uint160", "int24"], [price := int(row["sqrtRatioX96"]), tick_at_sqrt_price(price)])

    def add_token(self, number, symbol, **more):
        fields = {"symbol": symbol, "name": symbol, "decimals": "2", "type": "FUNGIBLE_COMMON"}
        self.tokens[f"0.0.{number}"] = {"token_id": f"0.0.{number}"} | fields | more


def _created(factory, number, row):
    topics = [to_hex(v3_pool.CREATED.topic), *(address for address, _ in _sides(row)), f"0x{row['fee']:06x}"]
    data = to_hex(encode(["int24", "address"], [row["fee"] // 50, address_of(row)]))
    place = {"block_number": 1, "timestamp": f"{number}.0", "index": 0}
    return {"address": long_zero(factory), "topics": topics, "data": data} | place


class Caller:
    """`await caller.ListTokens(limit=5)`."""

    def __init__(self, service, network):
        self._service, self.network = service, network

    async def read_pair(self, a, b):
        """The first reply of a stream."""

        async def requests():
            yield WatchPoolsRequest(chain="hedera", id=1, read=ReadPair(pair=TokenPair(token_a=a, token_b=b)))

        async with aclosing(self._service.WatchPools(requests(), None)) as replies:
            return await anext(replies)

    def __getattr__(self, rpc):
        request = getattr(pb, f"{rpc}Request")
        return lambda **fields: getattr(self._service, rpc)(request(chain="hedera", **fields), None)


@contextmanager
def failing(code):
    with pytest.raises(SwapgateError, match=f"^{code}: ") as caught:
        yield caught


def symbols(tokens):
    return [each.symbol for each in tokens]
