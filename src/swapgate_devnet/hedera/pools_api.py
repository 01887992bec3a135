"""SaucerSwap's `/v2/pools` and V1's `/pools`, with the oddities of their real data."""

import time
from typing import Any

from swapgate.protocols.abi import Function
from swapgate.protocols.v3_pool import LIQUIDITY
from swapgate_devnet.hedera.entities import WHBAR, SimulatedPool, SimulatedToken
from swapgate_devnet.hedera.ledger import HBAR, HederaState
from swapgate_devnet.web import Reply, WebRequest, WebService

_SUPPLY = Function("totalSupply()", "uint256")
_NEGATIVE_POOL = 5
_QUOTA_SECONDS = 14 * 86_400


class PoolsApiStandIn(WebService):
    """The simulator's stand-in for SaucerSwap's API.

    Set `rows` or `v1_rows` to serve another list, such as a recorded one. Each answer takes one from
    `remaining`.
    """

    key = "devnet-api-key"
    quota = 10_000

    def __init__(self, ledger: HederaState) -> None:
        super().__init__()
        self.rows: Any = None
        self.v1_rows: Any = None
        self.remaining = self.quota
        self._ledger = ledger
        self._reset_epoch_ms = (int(time.time()) + _QUOTA_SECONDS) * 1000

    def error(self, status: int, message: str) -> Reply:
        return Reply(status, {"error": message}, self._quota_headers())

    def answer(self, request: WebRequest) -> Reply:
        if request.headers.get("x-api-key") != self.key:
            return Reply(401, {"error": "Unauthorized"})
        if request.method != "GET" or request.path not in ("/pools", "/v2/pools"):
            return self.error(404, "Not Found")
        with self._lock:
            if self.remaining <= 0:
                return self.error(429, "Too Many Requests")
            self.remaining -= 1
        version, rows = (1, self.v1_rows) if request.path == "/pools" else (2, self.rows)
        return Reply(200, self.live_rows(version) if rows is None else rows, self._quota_headers())

    def live_rows(self, version: int = 2) -> list[dict[str, Any]]:
        pools = [pool for pool in self._ledger.pools if pool.version == version]
        if version == 1:
            return [self._v1_row(index, pair) for index, pair in enumerate(pools)]
        return [self._row(index, pool) for index, pool in enumerate(pools, 1)]

    def _quota_headers(self) -> dict[str, str]:
        values = {"limit": self.quota, "remaining": self.remaining, "additional-total": 0}
        return {f"x-ratelimit-{k}": str(v) for k, v in (values | {"reset": self._reset_epoch_ms}).items()}

    def _row(self, index: int, pool: SimulatedPool) -> dict[str, Any]:
        amount0, amount1 = (held.balance for held in self._ledger.holdings(pool.id))
        sqrt_price, tick = self._ledger.slot0(pool)
        return {
            "id": index,
            "contractId": pool.id,
            "tokenA": self._token(pool.token0),
            "tokenB": self._token(pool.token1),
            "amountA": str(-amount0 if index == _NEGATIVE_POOL else amount0),
            "amountB": str(amount1),
            "fee": pool.fee,
            "sqrtRatioX96": str(sqrt_price),
            "tickCurrent": tick,
            "liquidity": str(self._ledger.read(LIQUIDITY.read(pool.address))),
            "ticks": [],
        }

    def _v1_row(self, index: int, pair: SimulatedPool) -> dict[str, Any]:
        reserve0, reserve1 = self._ledger.reserves(pair)
        a, b = self._token(pair.token0), self._token(pair.token1)
        symbol, shares = f"{a['symbol']} - {b['symbol']}", self._ledger.read(_SUPPLY.read(pair.address))
        usd = 2 * reserve0 / 10**pair.token0.decimals * pair.token0.price_usd
        return {
            "id": index,
            "contractId": pair.id,
            "inTopPools": False,
            "lpToken": {  # here a pair counts its own shares
                "decimals": 8,
                "id": pair.id,
                "name": f"SS-LP {symbol}",
                "symbol": symbol,
                "priceUsd": f"{usd * 10**8 / shares if shares else 0:.20f}",
            },
            "lpTokenReserve": str(shares),
            "tokenA": a,
            "tokenReserveA": str(reserve0),
            "tokenB": b,
            "tokenReserveB": str(reserve1),
        }

    def _token(self, token: SimulatedToken) -> dict[str, Any]:
        wrapped = token.id == WHBAR
        return {
            "id": token.id,
            "icon": f"{self.url}/icons/{token.id}.png" if token.price_usd else None,
            "name": "WHBAR [new]" if wrapped else token.name,
            "decimals": token.decimals,
            "price": str(round(token.price_usd * 100 / self._ledger.cents_per_hbar * HBAR)),
            "priceUsd": float(token.price_usd),
            "symbol": "HBAR" if wrapped else token.symbol,
            "dueDiligenceComplete": int(bool(token.price_usd)),
            "isFeeOnTransferToken": int(bool(token.fee_bps)),
            "createdAt": None,
        }
