"""Tries each cross-chain path between two chains, by the reads and quotes that an intent would make."""

import asyncio
from collections.abc import Awaitable, Mapping
from dataclasses import dataclass

from swapgate.core.addresses import Address
from swapgate.core.chains import Bridge, Chain
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.settings import RouterSettings
from swapgate.core.tokens import Token
from swapgate.nodes.evm import EvmNode
from swapgate_router.venues.cross_chain import answers
from swapgate_router.venues.cross_chain.across_api import AcrossClient, BridgeRoute
from swapgate_router.venues.cross_chain.across_bridge import settles
from swapgate_router.venues.cross_chain.open_intents.order_server import OrderRequest, OrderServer
from swapgate_router.venues.cross_chain.records import IntentPath
from swapgate_router.venues.cross_chain.trading_api import cross_chain_quote
from swapgate_router.venues.trading_api.clients import TradingApiClient, quote_request
from swapgate_router.venues.trading_api.venue import ANYONE
from swapgate_signer.policy.model import Policy

_DOLLARS = 100
_SLIPPAGE_BPS = 50
_MOST_CARRIED = ("USDC", "USDT")
_PAIR = "Set router.across_api_key and router.across_integrator_id to a pair that Across has issued"


@dataclass(frozen=True, slots=True)
class Gap:
    """Something that a path lacks. It is `broken` if it was set up and fails, and not just left out."""

    detail: str
    fix: str
    broken: bool = False


@dataclass(frozen=True, slots=True)
class PathTrial:
    """What came of trying one path in one direction. `quoted` is the symbol that its service quoted."""

    quoted: str = ""
    gaps: tuple[Gap, ...] = ()

    def lacking(self, *gaps: Gap) -> "PathTrial":
        return PathTrial(self.quoted, (*gaps, *self.gaps))


class PathTrials:
    """The clients with which `doctor` tries the paths. They ask in a stranger's name, and sign nothing."""

    def __init__(self, router: RouterSettings, policy: Policy | None, nodes: Mapping[str, EvmNode]) -> None:
        self._router, self._policy, self._nodes = router, policy, nodes
        self._across, self._api = AcrossClient(router), TradingApiClient(router)
        self._server = OrderServer(router)
        self._codes: dict[tuple[str, Address], Awaitable[bytes]] = {}

    async def close(self) -> None:
        await self._across.close()
        await self._api.http.close()
        await self._server.close()

    async def between(self, source: Chain, destination: Chain) -> dict[IntentPath, PathTrial]:
        """A service is asked only where its contracts are in place."""
        pools = [
            *await self._contract(source, "spoke_pool", source.spoke_pool),
            *await self._contract(destination, "spoke_pool", destination.spoke_pool),
        ]
        across = PathTrial(gaps=tuple(pools)) if pools else await self._ask_across(source, destination)
        api = PathTrial(gaps=tuple(pools)) if pools else await self._ask_api(source, destination)
        settler = await self._contract(source, "origin_settler", source.origin_settler)
        if not settler and not pools:
            settler = await self._settler(source, destination)
        trials = {
            IntentPath.OPEN_INTENTS: await self._open_intents(source, destination),
            IntentPath.ACROSS: across,
            IntentPath.ERC7683: across.lacking(*settler),
            IntentPath.TRADING_API: api,
        }
        return {
            path: trial.lacking(*self._unlisted(path.bridge, source, destination))
            for path, trial in trials.items()
        }

    def _unlisted(self, bridge: Bridge, *chains: Chain) -> list[Gap]:
        if self._policy is None:
            return [Gap("No policy loads.", "Correct the policy first.")]
        gaps = [
            Gap(f"The policy has no [chains.{chain.name}].", f"Add [chains.{chain.name}] to the policy.")
            for chain in chains
            if chain.chain_id not in self._policy.chains
        ]
        if bridge not in self._policy.bridges:
            fix = f'If you trust it, add "{bridge}" to bridges, and run `swapgate policy reload`.'
            gaps.append(Gap(f'The policy\'s bridges lack "{bridge}".', fix))
        return gaps

    async def _contract(self, chain: Chain, key: str, address: Address | None) -> list[Gap]:
        setting = f"chains.{chain.name}.{key}"
        if address is None:
            return [Gap(f"{chain.name} has no {key}.", f"Set {setting}, if its makers have deployed there.")]
        if (chain.name, address) not in self._codes:
            self._codes[chain.name, address] = asyncio.ensure_future(self._nodes[chain.name].code(address))
        try:
            code = await self._codes[chain.name, address]
        except SwapgateError:
            return [_no_node(chain)]
        fix = f"Set {setting} to the address that its makers publish."
        return [] if code else [Gap(f"There is no code at {chain.name}'s {key}.", fix, broken=True)]

    async def _settler(self, source: Chain, destination: Chain) -> list[Gap]:
        try:
            if await settles(self._nodes[source.name], destination):
                return []
        except SwapgateError:
            return [_no_node(source)]
        detail = f"{source.name}'s origin_settler opens no order for the other chain's SpokePool."
        return [Gap(detail, f"Check chains.{source.name}.origin_settler, or use another path.", broken=True)]

    async def _open_intents(self, source: Chain, destination: Chain) -> PathTrial:
        gaps: list[Gap] = []
        for chain, keys in ((source, ("escrow", "oracle")), (destination, ("output_settler",))):
            if chain.open_intents is None:
                gaps += await self._contract(chain, "open_intents", None)
                continue
            for key in keys:
                gaps += await self._contract(chain, f"open_intents.{key}", getattr(chain.open_intents, key))
        return PathTrial(gaps=tuple(gaps)) if gaps else await self._ask_order_server(source, destination)

    async def _ask_order_server(self, source: Chain, destination: Chain) -> PathTrial:
        samples = _samples(source, destination)
        try:
            for sample in samples:
                if await self._server.quote(OrderRequest(source, destination, *sample, ANYONE, ANYONE)):
                    return PathTrial(sample[0].symbol)
        except SwapgateError as error:
            if error.code is Code.SAFETY_PAYLOAD_NOT_ALLOWED:
                return _failed(_said(error), "Check each chain's open_intents against LI.FI's list.")
            return _failed(_said(error), "Check router.open_intents_url, or try later.")
        symbols = " or ".join(sold.symbol for sold, _, _ in samples)
        return _failed(f"No solver quotes {symbols}.", "Try later: solvers come and go.")

    async def _ask_across(self, source: Chain, destination: Chain) -> PathTrial:
        """It is asked with no key too, since only its answer tells whether it wants one."""
        here, there = ({base.address: base for base in chain.base_tokens} for chain in (source, destination))
        try:
            routes = await self._across.routes(source, destination)
            known = [
                (here[sold], there[bought]) for sold, bought in routes if sold in here and bought in there
            ]
            if not known:
                return _failed(
                    "Across carries no base token.", "Check that router.across_api_url serves both."
                )
            sold, bought = max(known, key=lambda route: route[0].stable)
            route = BridgeRoute(source, destination, sold.token, bought.token)
            await self._across.bridge_quote(route, _amount(sold.token, sold.stable), ANYONE)
        except SwapgateError as error:
            if error.code is Code.SAFETY_PAYLOAD_NOT_ALLOWED:
                return _failed(_said(error), "Check each chain's spoke_pool against Across's list.")
            given = sum(map(bool, (self._router.across_api_key, self._router.across_integrator_id)))
            note = ("No key is set.", "It wants a key and an integrator id, and only one is set.", "")[given]
            fix = f"{_PAIR}, and check router.across_api_url; or try later."
            return PathTrial(gaps=(Gap(f"{_said(error)} {note}".strip(), fix, broken=given > 0),))
        return PathTrial(sold.symbol)

    async def _ask_api(self, source: Chain, destination: Chain) -> PathTrial:
        if not self._api.has_key:
            fix = "Set router.trading_api_key to a key that Uniswap has issued."
            return PathTrial(gaps=(Gap("No key is set for the Trading API.", fix),))
        sold, bought, amount = _samples(source, destination)[0]
        asked = quote_request((source, sold), (destination, bought), amount, ANYONE, ANYONE, _SLIPPAGE_BPS)
        try:
            with answers.explained():
                await cross_chain_quote(self._api.http, source, asked)
        except SwapgateError as error:
            return _failed(_said(error), "Check router.trading_api_key and trading_api_url, or try later.")
        return PathTrial(sold.symbol)


def _samples(source: Chain, destination: Chain) -> list[tuple[Token, Token, int]]:
    """Trades that a bridge is likely to carry: stablecoins that both chains have, then the native coin."""
    there = {base.symbol: base.token for base in destination.base_tokens}
    shared = [base.token for base in source.base_tokens if base.stable and base.symbol in there]
    shared.sort(key=lambda token: token.symbol not in _MOST_CARRIED)
    stable = [(token, there[token.symbol], _amount(token, True)) for token in shared[: len(_MOST_CARRIED)]]
    return [*stable, (source.native, destination.native, _amount(source.native, False))]


def _amount(token: Token, stable: bool) -> int:
    return int((_DOLLARS if stable else 1) * 10**token.decimals)


def _said(error: SwapgateError) -> str:
    """What happened, without the advice that is meant for a trade."""
    return error.message.partition(". ")[0].removesuffix(".") + "."


def _failed(detail: str, fix: str) -> PathTrial:
    return PathTrial(gaps=(Gap(detail, fix, broken=True),))


def _no_node(chain: Chain) -> Gap:
    return Gap(f"{chain.name}'s node does not answer.", f"Correct chains.{chain.name}.rpc_urls.", broken=True)
