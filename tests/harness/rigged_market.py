"""Real Uniswap pools, rigged against the trade, and a wallet that the router may spend from without limit."""

from contextlib import contextmanager
from itertools import combinations, product
from pathlib import Path

from swapgate.core.addresses import NATIVE
from swapgate.protocols import erc20, permit2
from swapgate.protocols.abi import MAX_UINT256, Function, from_hex, to_hex
from swapgate_devnet import MAKER, start_devnet
from swapgate_devnet.compiler import compile_solidity, own_contracts
from tests.harness.router_calls import (
    CHAIN,
    COLLECTOR,
    DEEP,
    FRIEND,
    HIGH,
    HOOK,
    HOOKED,
    LOW,
    MISPRICED,
    ROGUE,
    SHALLOW,
    SOUND,
    UNIT,
    WALLET,
    WETH,
)

HOLDERS = (WALLET, FRIEND, COLLECTOR, CHAIN.router)

_ARM = Function("arm(address,address,address[])")
_RUN = Function("run(uint256,bytes,bool,uint256,uint256)")
_PLENTY = 10**6 * UNIT
_THIN_PAIRS = {frozenset((LOW, HIGH)), frozenset((LOW, ROGUE))}


class RiggedMarket:
    def __init__(self, devnet):
        self.devnet = devnet

    def execute(self, case):
        """The change in each (holder, sound token), or None if the router reverts. Nothing is mined."""
        data = to_hex(_RUN.encode(case.tx.value, case.tx.data, case.stray_tokens, *case.tax_bps))
        answer = from_hex(self.devnet.rpc("eth_call", {"to": WALLET, "data": data}, "latest"))
        executed, *changes = (int.from_bytes(answer[at : at + 32], signed=True) for at in range(0, 544, 32))
        return dict(zip(product(HOLDERS, SOUND), changes, strict=True)) if executed else None


@contextmanager
def rigged_market():
    contracts = compile_solidity(Path(__file__).with_suffix(".sol").read_text(encoding="utf-8"))
    with start_devnet(market=False) as devnet:
        devnet.deploy_token("LOW", at=LOW)
        devnet.deploy(contracts["Taxable"], at=HIGH)
        devnet.deploy(contracts["Rogue"], at=ROGUE)
        devnet.deploy(own_contracts()["Hook"], "uint256", 1500, at=HOOK)
        for token in (WETH, LOW, HIGH, ROGUE):
            devnet.mint(token, MAKER, 1000 * _PLENTY)
        pairs = _create_pools(devnet)

        devnet.mint(NATIVE, WALLET, _PLENTY)
        spender = CHAIN.contracts.permit2
        for token in (WETH, LOW, HIGH, ROGUE):
            devnet.mint(token, WALLET, _PLENTY)
            devnet.send(WALLET, erc20.APPROVE.call(token, spender, MAX_UINT256))
            devnet.send(WALLET, permit2.APPROVE.call(spender, token, CHAIN.router, 2**160 - 1, 2**48 - 1))
        addresses = [CHAIN.router, FRIEND, COLLECTOR, WETH, LOW, HIGH, ROGUE]
        devnet.deploy(contracts["Probe"], "address[7]", addresses, at=WALLET)
        devnet.send(MAKER, _ARM.call(ROGUE, WALLET, LOW, pairs))
        yield RiggedMarket(devnet)


def _create_pools(devnet):
    """Returns the V2 pairs."""
    pairs = []
    for a, b in combinations((*SOUND, ROGUE), 2):
        if (a, b) == (NATIVE, WETH):
            continue
        if a != NATIVE:
            depth = 12 * UNIT if frozenset((a, b)) in _THIN_PAIRS else _PLENTY
            pairs.append(devnet.create_pool(2, a, depth, b, depth).id)
        for version in (4,) if a == NATIVE else (3, 4):
            devnet.create_pool(version, a, _PLENTY, b, _PLENTY, fee=DEEP)
            devnet.create_pool(version, a, 10 * UNIT, b, 25 * UNIT, fee=MISPRICED)
            # This one runs dry after about 1.4 tokens, so a larger swap fills in part.
            shallow = devnet.create_pool(version, a, UNIT, b, UNIT, fee=SHALLOW, empty=True)
            devnet.add_liquidity(shallow, 10 * UNIT, -3000, 3000)
        devnet.create_pool(4, a, 50 * UNIT, b, 50 * UNIT, fee=HOOKED, hooks=HOOK)
    return pairs
