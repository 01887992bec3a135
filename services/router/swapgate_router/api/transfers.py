"""Transfer."""

import asyncio
from dataclasses import replace

from swapgate.core.amounts import parse_asked
from swapgate.v1 import transfer_pb2 as pb
from swapgate_router.api.amounts import read_amount
from swapgate_router.api.records import transfer_reply
from swapgate_router.api.trades import read_query
from swapgate_router.api.writes import submit
from swapgate_router.model.operation import Operation
from swapgate_router.pipeline.pipeline import WriteCall
from swapgate_router.router import Router


async def transfer(router: Router, request: pb.TransferRequest, call: WriteCall) -> pb.TransferResponse:
    operation = await submit(router, request, call, lambda: _prepare(router, request))
    return transfer_reply(operation, router.settings)


async def _prepare(router: Router, request: pb.TransferRequest) -> Operation:
    adapter = router.chain(request.chain)
    chain, query = adapter.chain, read_query("token", request.token)
    to = read_query("to", request.to, "a payee's name, an address or an account's id")
    asked = parse_asked(request.amount)
    wallet = await adapter.wallet(router.signer, request.wallet)
    token = await adapter.token_to_pay(query)
    amount = await read_amount(adapter, router.signer, asked, token, wallet)
    budget = await router.signer.budget(wallet.id or wallet.address, chain.chain_id, prices=False)
    plan = await adapter.payment(wallet, token, amount, to, budget.payees)
    unpriced = [each for each in {chain.native, token} if each.address not in plan.usd_prices]
    found = await asyncio.gather(*map(adapter.usd_price, unpriced))
    prices = {each.address: price for each, price in zip(unpriced, found, strict=True) if price}
    return Operation.of(chain, wallet.address, replace(plan, usd_prices={**plan.usd_prices, **prices}))
