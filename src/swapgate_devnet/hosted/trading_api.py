"""Stands in for the Uniswap Trading API.

It wants its key and exact JSON headers, and refuses unknown fields, nulls and router versions other than
2.1.2. Its approvals are unlimited, and its permits last 30 days.
"""

import secrets
import uuid
from typing import Any

from swapgate.core.addresses import NATIVE, Address
from swapgate.protocols import erc20
from swapgate.protocols.abi import MAX_UINT256, Call, from_hex, to_hex
from swapgate_devnet.contracts import CONTRACTS, SPOKE_POOL, WETH
from swapgate_devnet.devnet import Devnet
from swapgate_devnet.hosted import orders, permits, schemas, transactions
from swapgate_devnet.hosted.book import OrderBook, next_block
from swapgate_devnet.hosted.plans import ChainedPlans
from swapgate_devnet.hosted.pricing import PoolPath, pool_token
from swapgate_devnet.hosted.quotes import Quotes
from swapgate_devnet.hosted.service import ALWAYS, HostedService, Refused, body_of, query_of
from swapgate_devnet.hosted.terms import BRIDGE_LIES, LIES, Lie, StatedTerms
from swapgate_devnet.web import Reply, WebRequest

_JSON = "application/json"
_PLAN = "/plan/{planId}"
_ROUTINGS = {order_type.upper(): order_type for order_type in orders.SERVICE_NAMES}


class TradingApiStandIn(HostedService):
    """A stand-in for the Uniswap Trading API.

    It has `plans`, and crosses chains, only once it is joined to a second devnet.
    """

    prefix = "/v1"

    def __init__(self, devnet: Devnet, book: OrderBook, quotes: Quotes) -> None:
        handlers = {
            ("POST", "/check_approval"): self._check_approval,
            ("POST", "/quote"): self._quote,
            ("POST", "/swap"): self._swap,
            ("POST", "/order"): self._order,
            ("GET", "/orders"): self._orders,
            ("GET", "/swaps"): self._swaps,
            ("POST", "/plan"): self._plan,
            ("GET", _PLAN): self._plan,
            ("PATCH", _PLAN): self._plan,
        }
        super().__init__(handlers, requests_per_second=6)
        self.key = f"devnet-{secrets.token_hex(16)}"
        self.other_key = f"devnet-{secrets.token_hex(16)}"
        self.plans: ChainedPlans | None = None
        self._devnet, self._book, self._quotes = devnet, book, quotes

    def alter(self, lie: Lie, times: float = ALWAYS, path: str = "") -> None:
        """Misstate one term, consistently: hashes and calldata follow it. An answer without it stays true."""
        if lie not in (known := dict.fromkeys(LIES + BRIDGE_LIES)):
            raise ValueError(f"{lie} is none of {', '.join(known)}")
        self.intercept(lambda _, answer: answer(lie), times, path)

    def route(self, path: str) -> str:
        return _PLAN if path.startswith("/plan/") else path

    def admit(self, request: WebRequest) -> None:
        headers = request.headers
        typed = request.method == "GET" or headers.get("content-type") == _JSON
        if (
            headers.get("x-api-key") not in (self.key, self.other_key)
            or headers.get("accept") != _JSON
            or not typed
        ):
            raise Refused(401, "Unauthenticated api key or session")
        super().admit(request)
        if headers.get("x-universal-router-version", "2.1.2") != "2.1.2":
            raise Refused(400, "This version of the Universal Router is not supported")
        for name in ("x-permit2-disabled", "x-erc20eth-enabled"):
            if headers.get(name, "false") != "false":
                raise Refused(400, f"The stand-in does not support {name}")

    def _check_approval(self, request: WebRequest, lie: Lie | None) -> Reply:
        asked, devnet = body_of(request, schemas.ApprovalRequest), self._devnet
        owner, token, spender = asked.wallet_address, asked.token, CONTRACTS.permit2
        if asked.token_out_chain_id not in (None, asked.chain_id) and asked.token_out == token:
            spender = SPOKE_POOL
        self._require_chain(asked.chain_id)
        answer: dict[str, Any] = {"approval": None, "cancel": None}
        if token != NATIVE and devnet.read(erc20.ALLOWANCE.read(token, owner, spender)) < asked.amount:
            terms = StatedTerms(
                asked.chain_id, owner, owner, token, token, True, 0, 0, 0, token, spender
            ).told(lie)
            steps = [("approval", "gasFee", MAX_UINT256)]
            if not transactions.estimate(devnet, owner, erc20.APPROVE.call(token, spender, MAX_UINT256)):
                steps.append(("cancel", "cancelGasFee", 0))
            block, gas = next_block(devnet), transactions.APPROVAL_GAS
            for name, fee, amount in steps:
                call = erc20.APPROVE.call(terms.router, terms.spender, amount)
                answer[name] = transactions.as_json(call, owner, terms.chain_id, gas, block)
                if asked.include_gas_info:
                    answer[fee] = str(transactions.fee(gas, block))
        return _reply(answer)

    def _quote(self, request: WebRequest, lie: Lie | None) -> Reply:
        asked = body_of(request, schemas.QuoteRequest)
        if self.plans and asked.token_in_chain_id != asked.token_out_chain_id:
            return _reply(self.plans.bridges.answer(asked, _chaining(request), lie))
        return _reply(self._quotes.answer(asked, lie))

    def _plan(self, request: WebRequest, lie: Lie | None) -> Reply:
        if not (self.plans and _chaining(request)):
            raise Refused(404, "No such path")
        key, plan_id = request.headers["x-api-key"], request.path.removeprefix("/plan/")
        if request.method == "POST":
            return _reply(self.plans.create(body_of(request, schemas.PlanRequest).quote, key, lie))
        if request.method == "PATCH":
            return _reply(self.plans.update(plan_id, key, body_of(request, schemas.PlanUpdate).steps, lie))
        return _reply(self.plans.get(plan_id, key, query_of(request, schemas.PlanQuery).force_refresh, lie))

    def _swap(self, request: WebRequest, lie: Lie | None) -> Reply:
        asked, block = body_of(request, schemas.SwapRequest), next_block(self._devnet)
        self._require_chain(asked.quote.chain_id)
        if self.plans and asked.quote.destination_chain_id is not None:
            return _reply(self.plans.bridges.swap(asked.quote, lie))
        path = self._path(asked.quote)
        terms = _terms(asked.quote, transactions.ROUTER if path else WETH.address).told(lie)
        if path:
            terms = self._quotes.encoded(terms, asked.quote.quote_id)
        given, permit = self._quotes.classic.get(asked.quote.quote_id), None
        if given and given.has_permit_data and asked.permit_data is None:
            raise Refused(400, '"signature" and "permitData" are required for a quote that has permitData')
        if asked.permit_data is not None and asked.signature:
            permit = (permits.read_permit(asked.permit_data), from_hex(asked.signature))
        if lie == "spender" and (foreign := permits.needed_permit(self._devnet, terms, False, block.time)):
            permit = (foreign, permit[1] if permit else bytes(65))
        deadline = asked.deadline or block.time + transactions.DEADLINE_SECONDS
        call = transactions.swap_call(terms, path, permit, deadline)
        gas = transactions.estimate(self._devnet, terms.swapper, call)
        if gas is None and asked.simulate_transaction and not lie:
            raise Refused(404, "Failed to simulate the transaction")
        gas = gas or (transactions.swap_gas(path) if path else transactions.WRAP_GAS)
        swap = transactions.as_json(call, terms.swapper, terms.chain_id, gas, block)
        return _reply({"swap": swap, "gasFee": str(transactions.fee(gas, block))})

    def _order(self, request: WebRequest, _: Lie | None) -> Reply:
        asked, block = body_of(request, schemas.OrderRequest), next_block(self._devnet)
        self._require_chain(asked.quote.order_info.get("chainId"))
        order = orders.decode_order(_ROUTINGS[asked.routing], from_hex(asked.quote.encoded_order))
        if to_hex(order.hash) != asked.quote.order_id:
            raise Refused(400, "orderId is not the hash of encodedOrder")
        if order.deadline < block.time:
            raise Refused(400, "The quote has expired")
        order = orders.cosigned(order, self._devnet.chain_id, block.time, block.number)
        try:
            posted = self._book.accept(order, from_hex(asked.signature), asked.quote.quote_id)
        except Refused as refusal:
            raise Refused(400, str(refusal)) from None  # the API's spec has none of the service's codes
        return _reply({"orderId": posted.id, "orderStatus": "open"}, 201)

    def _orders(self, request: WebRequest, _: Lie | None) -> Reply:
        query = query_of(request, schemas.ApiOrdersQuery)
        ids = [query.order_id] if query.order_id else query.order_ids
        if not (ids or query.order_status or query.swapper or query.filler):
            raise Refused(400, "Give one of orderId, orderIds, orderStatus, swapper and filler")
        page = self._book.page(query, ids, "orderId")
        if query.order_id and not page["orders"]:
            raise Refused(404, "Order not found")
        return _reply(page)

    def _swaps(self, request: WebRequest, _: Lie | None) -> Reply:
        query, swaps = query_of(request, schemas.SwapsQuery), []
        self._require_chain(query.chain_id)
        for tx_hash in query.tx_hashes:
            swap = {"txHash": tx_hash, "status": "NOT_FOUND"}
            if sent := self._devnet.rpc("eth_getTransactionByHash", tx_hash):
                receipt = self._devnet.rpc("eth_getTransactionReceipt", tx_hash)
                swap["status"] = (
                    {"0x1": "SUCCESS", "0x0": "FAILED"}[receipt["status"]] if receipt else "PENDING"
                )
                swap["swapType"] = _swap_type(Call(sent["to"], value=int(sent["value"], 16)))
            swaps.append(swap)
        return _reply({"swaps": swaps})

    def _path(self, quote: schemas.SwapQuote) -> PoolPath | None:
        """None for a wrap or an unwrap."""
        if {quote.input.token, quote.output.token} == {NATIVE, WETH.address}:
            return None
        known = {pool.id: pool for pool in self._quotes.pools}
        ids = [pool.address for pool in quote.route[0]] if quote.route else []
        if not ids or not known.keys() >= set(ids):
            raise Refused(400, '"quote.route" is not a route that was quoted')
        pools = tuple(known[each] for each in ids)
        return PoolPath(pools, pool_token(quote.input.token, pools[0].version))

    def _require_chain(self, chain_id: object) -> None:
        if chain_id != self._devnet.chain_id:
            raise Refused(400, '"chainId" is not supported')


def _terms(quote: schemas.SwapQuote, router: Address) -> StatedTerms:
    sold, bought, exact_in = quote.input, quote.output, quote.trade_type == "EXACT_INPUT"
    limit = bought.minimum_amount if exact_in else sold.maximum_amount
    parties = (quote.chain_id, quote.swapper, bought.recipient)
    return StatedTerms(
        *parties, sold.token, bought.token, exact_in, sold.amount, bought.amount, limit, router, router
    )


def _chaining(request: WebRequest) -> bool:
    return request.headers.get("x-chained-actions-enabled") == "true"


def _swap_type(call: Call) -> str:
    if call.to == SPOKE_POOL:
        return "BRIDGE"
    if call.to != WETH.address:
        return "CLASSIC"
    return "WRAP" if call.value else "UNWRAP"


def _reply(body: dict[str, Any], status: int = 200) -> Reply:
    return Reply(status, {"requestId": str(uuid.uuid4()), **body})
