"""Quotes run on the real router: what the tests of this folder share."""

import time
from contextlib import asynccontextmanager
from dataclasses import replace
from math import isqrt

from swapgate.core.addresses import NATIVE
from swapgate.core.chains import registry
from swapgate.protocols import erc20, multicall, permit2
from swapgate.protocols.abi import MAX_UINT256, to_hex
from swapgate.protocols.transactions import Transaction
from swapgate.protocols.universal_router import SENDER
from swapgate_devnet import WALLET
from swapgate_devnet.contracts import CONTRACTS, WETH
from swapgate_router.evm.networks import EvmNetworks
from swapgate_router.routing.calldata import swap_call
from swapgate_router.routing.quoter import Quoter
from swapgate_router.routing.route import Trade
from swapgate_signer.effects.model import Inflow, Outflow
from swapgate_signer.effects.read import read_transaction
from tests.router.routing import markets

ROUTER = CONTRACTS.routers["2.0"]
ALL_VERSIONS = frozenset({2, 3, 4})


def mint_market(devnet, seed, positions):
    """Put the seeded market on an empty devnet, and return its positions."""
    places = {base["symbol"]: base["address"].lower() for base in registry()["ethereum"]["base_tokens"]}
    for symbol, (decimals, _) in markets.TOKENS.items():
        if symbol != "WETH":
            devnet.tokens[symbol] = devnet.deploy_token(symbol, decimals, at=places.get(symbol))
        provide(devnet, devnet.tokens[symbol], markets.units(symbol, 1e10))
    devnet.rpc("anvil_setBalance", WALLET, hex(10**26))
    minted = []
    for design in markets.designs(seed, positions):
        (a, b), (units_a, units_b) = (devnet.tokens[symbol] for symbol in design.symbols), design.units
        pool = devnet.create_pool(design.version, a, units_a, b, units_b, fee=design.fee)
        devnet.pools.append(pool)
        if pool.version == 3:  # one oracle slot, as a live pool starts with: the devnet's are not prepaid
            slot0 = int(devnet.rpc("eth_getStorageAt", pool.id, "0x0", "latest"), 16)
            slot0 = slot0 & ~(2**48 - 1 << 184) | 1 << 200 | 1 << 216
            devnet.rpc("anvil_setStorageAt", pool.id, "0x0", to_hex(slot0.to_bytes(32)))
        for below, above, multiple in design.ranges:
            tick, liquidity = devnet.slot0(pool)[1], int(isqrt(units_a * units_b) * multiple)
            minted.append(devnet.add_liquidity(pool, liquidity, tick - below, tick + above))
    return minted


def provide(devnet, token, units=0):
    """Let the router spend the wallet's token."""
    if units:
        devnet.mint(token, WALLET, units)
    if not devnet.read(erc20.ALLOWANCE.read(token.address, WALLET, CONTRACTS.permit2)):
        devnet.send(WALLET, erc20.APPROVE.call(token.address, CONTRACTS.permit2, MAX_UINT256))
        devnet.send(WALLET, permit2.APPROVE.call(CONTRACTS.permit2, token.address, ROUTER, 2**160 - 1, 2**47))


def trade(chain, sold, bought, amount, exact_in=True, *, versions=ALL_VERSIONS, slippage_bps=50):
    return Trade(chain, sold, bought, amount, exact_in, slippage_bps, frozenset(versions))


async def fresh_quote(devnet, quoter, trade):
    quoter.require_block(trade.chain, devnet.block_number())
    return await quoter.quote(trade)


def call_for(quote, limit=None, recipient=SENDER):
    return swap_call(quote, quote.limit if limit is None else limit, recipient, int(time.time()) + 1200)


def execute(devnet, quote, limit=None, recipient=SENDER):
    """Mine the quote. Return the gas used, and the changes by owner and token, with the gas fee left out."""
    owners = {WALLET, ROUTER, WALLET if recipient == SENDER else recipient}
    tokens = {
        token for step in quote.steps for swap in step.swaps for token in (swap.token_in, swap.token_out)
    }
    keys = [(owner, token) for owner in owners for token in {NATIVE, WETH.address, *tokens}]
    read = multicall.aggregate(
        CONTRACTS.multicall3, [multicall.balance(CONTRACTS.multicall3, token, owner) for owner, token in keys]
    )
    before = devnet.read(read)
    receipt = devnet.send(WALLET, call_for(quote, limit, recipient))
    changes = {key: new - old for key, old, new in zip(keys, before, devnet.read(read), strict=True)}
    gas = int(receipt["gasUsed"], 16)
    changes[WALLET, NATIVE] += gas * int(receipt["effectiveGasPrice"], 16)
    return gas, {key: change for key, change in changes.items() if change}


def assert_executes_as_quoted(devnet, quote, recipient=SENDER):
    """The limit is the quote itself, but for some exact outputs, which so have something to refund."""
    trade = quote.trade
    limit = quote.amount_out if trade.exact_in else quote.limit if trade.amount % 3 else quote.amount_in
    gas, changes = execute(devnet, quote, limit, recipient)
    receiver = WALLET if recipient == SENDER else recipient
    assert changes.pop((WALLET, trade.token_in.address)) == -quote.amount_in
    assert changes.pop((receiver, trade.token_out.address)) == quote.amount_out
    assert not changes and quote.amount_out >= quote.min_out
    return gas


def assert_signer_reads_the_bounds(quote, limit=None, recipient=SENDER):
    limit = quote.limit if limit is None else limit
    for version in ("2.0", "2.1.2"):
        chain = quote.trade.chain.model_copy(update={"router_version": version})
        trade = replace(quote.trade, chain=chain)
        call = call_for(replace(quote, trade=trade), limit, recipient)
        assert call.to == chain.contracts.routers[version]
        effects = read_transaction(
            Transaction(chain.chain_id, 0, call.to, call.value, call.data, 1, 1, 1), WALLET, chain
        )
        most, least = (trade.amount, limit) if trade.exact_in else (limit, trade.amount)
        most = min(most, quote.amount_in) if quote.sells_all else most
        receiver = WALLET if recipient == SENDER else recipient
        assert effects.most_out == (Outflow(trade.token_in.address, most),)
        assert effects.least_in == (Inflow(receiver, trade.token_out.address, least),)
        assert effects.recipients <= {WALLET, receiver}


@asynccontextmanager
async def open_quoter(settings):
    networks = EvmNetworks(settings)
    quoter = Quoter(settings, networks.node)
    try:
        yield quoter
    finally:
        await quoter.close()
        await networks.close()
