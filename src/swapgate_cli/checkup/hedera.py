"""Checks a Hedera network: its endpoints, then through the sound ones its contracts, accounts and trades."""

import time
from collections.abc import Mapping

from swapgate.core.addresses import Address, checksummed
from swapgate.core.amounts import format_amount
from swapgate.core.errors import SwapgateError
from swapgate.core.hedera import EntityId, long_zero
from swapgate.core.hedera_chains import HederaChain
from swapgate.core.tokens import Token
from swapgate.nodes.mirror_http import CallNotRun
from swapgate.nodes.mirror_node import MirrorNode
from swapgate.protocols import saucerswap
from swapgate_cli.checkup.chain import allowed_tokens, check_prices
from swapgate_cli.checkup.findings import Finding, ok, problem, warning
from swapgate_cli.checkup.hedera_endpoints import check_consensus, check_mirror, check_pools_api, mirror_fix
from swapgate_cli.checkup.hedera_trade import TRIAL_TINYBARS, check_trade
from swapgate_cli.hedera_accounts import key_problem
from swapgate_cli.price_proposals import check_recipients
from swapgate_router.hedera.costs import HederaFees
from swapgate_router.pipeline.balance import RESERVE_SWAPS
from swapgate_signer.keys.key_file import KeyFile
from swapgate_signer.keys.wallet import KeyType
from swapgate_signer.policy.model import ChainPolicy

_GAS = 150_000  # a mirror node throttles by the gas that calls ask for


async def check_hedera(
    chain: HederaChain, policy: ChainPolicy | None, keys: Mapping[str, KeyFile]
) -> list[Finding]:
    findings = [
        await check_mirror(chain, f"mirror_urls[{index}]", url) for index, url in enumerate(chain.mirror_urls)
    ]
    sound = [url for url, found in zip(chain.mirror_urls, findings, strict=True) if found.level == "ok"]
    for index, url in enumerate(policy.rpc_urls if policy else ()):
        if url not in chain.mirror_urls:
            findings.append(await check_mirror(chain, f"the policy's mirror_urls[{index}]", url))
    findings.append(await check_pools_api(chain))
    if not sound:
        return findings
    try:
        async with MirrorNode(chain, sound) as mirror:
            findings += await check_consensus(mirror)
            findings += await _contracts(mirror)
            findings += await _tokens(mirror, policy)
            for name, key in keys.items():
                findings += await _wallet(mirror, policy, name, key)
            findings += await check_trade(mirror, await _payer(mirror, keys))
        if policy:
            findings += await check_prices(policy)
            fix = f"Correct chains.{chain.name}.recipients in the policy."
            findings += [warning("recipients", detail, fix) for detail in await check_recipients(policy)]
    except SwapgateError as error:
        findings.append(problem("mirror node", error.message, mirror_fix(error)))
    return findings


async def _contracts(mirror: MirrorNode) -> list[Finding]:
    chain = mirror.chain
    fix = f"Set chains.{chain.name}.contracts to the ids that SaucerSwap publishes."
    pinned = {key: each for key, each in chain.contracts if each and key != "quoter"}  # nothing calls it
    found = {key: await mirror.contract(each) for key, each in pinned.items()}
    if absent := [f"{key}, {each}" for key, each in pinned.items() if not found[key]]:
        return [problem("contracts", f"There is no contract at {each}.", fix) for each in absent]
    names = {key: {each.address, long_zero(each.id)} for key, each in found.items() if each}
    routers = [("The router", chain.router, "factory")]
    if chain.v1_router and chain.v1_factory:
        routers.append(("V1's router", chain.v1_router, "v1_factory"))
    findings = []
    for name, router, factory in routers:
        ties = {
            f"{name} uses another factory.": (saucerswap.FACTORY, names[factory]),
            f"{name} uses another whbar.": (saucerswap.WHBAR_CONTRACT, names["whbar"]),
            f"{name} does not take the first base token for WHBAR.": (
                saucerswap.WHBAR_TOKEN,
                {chain.wrapped_native.address},
            ),
        }
        try:
            answers = await mirror.read_many(
                [function.read(router) for function, _ in ties.values()], gas=_GAS
            )
        except CallNotRun as error:
            detail = f"{name} exists, but cannot be asked which contracts it uses ({error.reason})."
            findings.append(warning("contracts", detail, mirror_fix(error)))
            continue
        findings += [
            problem("contracts", detail, fix)
            for (detail, (_, wanted)), answer in zip(ties.items(), answers, strict=True)
            if answer not in wanted
        ]
    return findings or [ok("contracts", "The pinned contracts exist, and name each other.")]


async def _payer(mirror: MirrorNode, keys: Mapping[str, KeyFile]) -> Address | None:
    for linked in filter(None, (key.accounts.get(mirror.chain.name) for key in keys.values())):
        account = await mirror.account(linked.id)
        if account and not account.deleted and account.balance >= TRIAL_TINYBARS:
            return account.address
    return None


async def _tokens(mirror: MirrorNode, policy: ChainPolicy | None) -> list[Finding]:
    chain = mirror.chain
    places = {base.id: (base.token, f"chains.{chain.name}.base_tokens") for base in chain.base_tokens}
    places |= {token_id: (token, "the policy") for token_id, token in _allowed(policy).items()}
    findings = []
    for token_id, (token, place) in places.items():
        named, info = f"{token.symbol} ({token_id})", await mirror.token(token_id)
        if info is None or info.deleted or not info.fungible:
            findings.append(
                problem("tokens", f"{named} is no fungible token.", f"Correct its id in {place}.")
            )
        elif (decimals := info.token.decimals) != token.decimals:
            detail = (
                f"{named} has {decimals} decimals, not {token.decimals}, so its value would be misjudged."
            )
            findings.append(problem("tokens", detail, f"Set decimals = {decimals} in {place}."))
        elif info.has_custom_fees:
            detail = f"{named} has custom fees, which the signer cannot see in a transaction."
            findings.append(problem("tokens", detail, f"Remove it from {place}."))
        elif info.paused:
            findings.append(warning("tokens", f"{named} is paused.", "Wait for its issuer to resume it."))
    return findings or [ok("tokens", "Each base and allowed token has its decimals, and no custom fee.")]


async def _wallet(mirror: MirrorNode, policy: ChainPolicy | None, name: str, key: KeyFile) -> list[Finding]:
    chain, check = mirror.chain, f"wallet {name}"
    link = f"swapgate keys link {name} --chain {chain.name}"
    if not (linked := key.accounts.get(chain.name)):
        fix = f"Run `{link} --account ID`."
        if key.type is KeyType.ECDSA:
            exists = await mirror.account(key.address)
            fix = (
                f"Run `{link}`." if exists else f"Send HBAR to {checksummed(key.address)}, then run `{link}`."
            )
        return [warning(check, f"It is linked to no account on {chain.name}, so it cannot trade there.", fix)]
    fix, account = f"Run `{link} --account ID`.", await mirror.account(linked.id)
    if account is None or account.deleted:
        return [problem(check, f"Its account {linked.id} does not exist.", fix)]
    if cause := key_problem(account, bytes.fromhex(key.public_key or "")):
        return [problem(check, f"Its account {linked.id} {cause}.", fix)]
    if account.address != linked.address:
        detail = (
            f"Swaps would pay {checksummed(linked.address)}, "
            f"but the mirror node gives {linked.id} the address {checksummed(account.address)}."
        )
        return [problem(check, detail, fix)]

    allowed = _allowed(policy)
    holdings = {allowed[h.token_id]: h for h in await mirror.holdings(linked.id) if h.token_id in allowed}
    held = {chain.native: account.balance} | {token: h.balance for token, h in holdings.items() if h.balance}
    amounts = ", ".join(format_amount(units, token) for token, units in held.items())
    findings = [ok(check, f"It is {linked.id}, and holds {amounts}.")]
    rate = (await mirror.exchange_rate()).at(time.time())
    needed = (RESERVE_SWAPS + 1) * HederaFees(await mirror.gas_price(), rate.usd_per_hbar).way_out
    if account.balance <= needed:
        detail = (
            f"A swap and the fee reserve need about {format_amount(needed, chain.native)}, and it has less."
        )
        findings.append(warning(check, detail, f"Send HBAR to {linked.id}."))
    for token, holding in holdings.items():
        if holding.frozen or holding.kyc_missing:
            detail = f"The issuer of {token.symbol} has frozen it, or not admitted it."
            findings.append(warning(check, detail, "Ask the token's issuer."))
    return findings


def _allowed(policy: ChainPolicy | None) -> dict[EntityId, Token]:
    return {EntityId(token.hedera_id): token for token in allowed_tokens(policy) if token.hedera_id}
