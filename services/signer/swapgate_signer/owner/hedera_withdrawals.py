"""The owner's ways out on Hedera: a transfer or a revocation that the signer builds, signs and sends."""

import asyncio
import math
import time
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction

from swapgate.core.addresses import NATIVE, checksummed, is_address, parse_address
from swapgate.core.amounts import is_max, parse_amount
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.hedera import (
    NANOS,
    NODE_IS_BUSY,
    EntityId,
    Status,
    TransactionId,
    entity_at,
    is_entity_id,
    long_zero,
    status_name,
)
from swapgate.core.hedera_chains import HederaChain
from swapgate.core.tokens import Token
from swapgate.nodes.mirror_node import MirrorNode
from swapgate.nodes.mirror_records import Account
from swapgate.runtime.messages import amount_message, token_message
from swapgate.v1 import signer_admin_pb2 as pb
from swapgate_signer.effects.hedera_wire import Message
from swapgate_signer.keys.wallet import Wallet, sign_body
from swapgate_signer.ledger.ledger import Ledger
from swapgate_signer.ledger.writer import Fields
from swapgate_signer.owner import hedera_protobuf
from swapgate_signer.owner.evm_transactions import ChargeFee, hold_slot, require_held
from swapgate_signer.owner.evm_withdrawals import by_symbol, require_not_native, revoked, withdrawn
from swapgate_signer.owner.hedera_nodes import ChosenNodes, choose_nodes
from swapgate_signer.payloads.model import transaction_slot
from swapgate_signer.policy.model import is_unsafe_party

# Hedera's fees are fixed in USD: 0.0001 for HBAR, and 0.001 for a token, or 0.05 more if it associates.
# An allowance costs 0.05.
_COIN_FEE_CAP_USD = Fraction(1, 1000)
_TOKEN_FEE_CAP_USD = Fraction(1, 10)
_BACKDATED_NS = 8 * NANOS  # a node refuses a start that its own clock has not reached
_ROUNDS = 3
_WAIT_SECONDS = 60
_POLL_SECONDS = 0.25


@dataclass(frozen=True, slots=True)
class HederaOwnerTransaction:
    """A withdrawal or a revocation on Hedera, ready to sign.

    `fee_cap` is for each of `nodes`, in tinybars. `entry` is what the audit log says of it.
    """

    wallet: Wallet
    payer: EntityId
    action: Message
    amount: int
    nodes: ChosenNodes
    fee_cap: int
    entry: Fields

    @property
    def max_fee(self) -> int:
        return self.fee_cap * len(self.nodes.ids)


async def withdraw(
    mirror: MirrorNode, ledger: Ledger, wallet: Wallet, listed: list[Token], request: pb.WithdrawRequest
) -> pb.WithdrawResponse:
    chain, token = mirror.chain, await _find_token(mirror, listed, request.token)
    recipient = await _find_account(mirror, request.recipient, "recipient")
    prepared = await _prepare(mirror, wallet, token, request.amount, recipient)
    sent, final = ("", False) if request.dry_run else await _carry_out(chain, ledger, prepared, None)
    return pb.WithdrawResponse(
        wallet=prepared.payer,
        chain=chain.name,
        amount=amount_message(token, prepared.amount),
        recipient=recipient,
        max_fee=amount_message(chain.native, prepared.max_fee),
        transaction_id=sent,
        mined=final,
        explorer_url=chain.transaction_url(sent),
    )


async def revoke(
    mirror: MirrorNode,
    ledger: Ledger,
    wallet: Wallet,
    listed: list[Token],
    request: pb.RevokeRequest,
    pay: ChargeFee | None,
) -> pb.RevokeResponse:
    chain = mirror.chain
    if request.through_permit2:
        raise _invalid(f"{chain.name} has no Permit2.", "through_permit2")
    token = await _find_token(mirror, listed, request.token)
    # Both routers, since a mirror node that lags could hide an allowance to either.
    spenders = [*filter(None, (chain.contracts.router, chain.contracts.v1_router))]
    if named := request.spender.strip():
        spenders = [await _find_account(mirror, named, "spender")]
    prepared = await _prepare_revocation(mirror, wallet, token, spenders)
    sent, final = ("", False) if request.dry_run else await _carry_out(chain, ledger, prepared, pay)
    return pb.RevokeResponse(
        wallet=prepared.payer,
        chain=chain.name,
        token=token_message(token),
        spender=", ".join(spenders),
        max_fee=amount_message(chain.native, prepared.max_fee),
        transaction_id=sent,
        mined=final,
        explorer_url=chain.transaction_url(sent),
    )


async def _carry_out(
    chain: HederaChain, ledger: Ledger, prepared: HederaOwnerTransaction, pay: ChargeFee | None
) -> tuple[str, bool]:
    sent = await _send(chain, ledger, prepared, pay)
    return str(sent), await _is_final(prepared.nodes, sent)


async def _find_token(mirror: MirrorNode, listed: list[Token], text: str) -> Token:
    """Among the policy's tokens and the network's base tokens by symbol, or any token by id."""
    chain = mirror.chain
    known = {token.address: token for token in (chain.native, *(b.token for b in chain.base_tokens), *listed)}
    if not (is_entity_id(text) or is_address(text)):
        return by_symbol(known.values(), text, "id")
    address = parse_address(text, "token") if is_address(text) else long_zero(chain.parse_id(text, "token"))
    if address in known:
        return known[address]
    token_id = entity_at(address)
    info = await mirror.token(token_id) if token_id else None
    if info is None or not info.fungible:
        name = token_id or checksummed(address)
        raise SwapgateError(Code.TOKEN_NOT_FOUND, f"{name} is no fungible token on {chain.name}.")
    return Token(
        address, info.token.hedera_id, info.token.decimals, listed=False, hedera_id=info.token.hedera_id
    )


async def _find_account(mirror: MirrorNode, text: str, field: str) -> EntityId:
    """A transaction names an id, and one that a mirror node supplied could be anyone's."""
    if not is_address(text):
        return mirror.chain.parse_id(text, field)
    address = parse_address(text, field)
    if account_id := entity_at(address):
        return account_id
    found = None if address == NATIVE else await mirror.account(address)
    hint = f" The mirror node says that this address is {found.id}." if found else ""
    raise _invalid(f"write the account's id, such as 0.0.1234.{hint}", field)


async def _prepare(
    mirror: MirrorNode, wallet: Wallet, token: Token, amount: str, recipient: EntityId
) -> HederaOwnerTransaction:
    chain = mirror.chain
    payer, token_id = wallet.accounts[chain.name].id, entity_at(token.address)
    if recipient in (payer, token_id) or is_unsafe_party(chain, long_zero(recipient)):
        raise _invalid("that is the wallet, the token or an account that would keep the funds.")
    units = None if is_max(amount) else parse_amount(amount, token)
    usd = _TOKEN_FEE_CAP_USD if token_id else _COIN_FEE_CAP_USD
    own, other, cap, nodes = await asyncio.gather(
        mirror.account(payer), mirror.account(recipient), _tinybars(mirror, usd), choose_nodes(mirror)
    )
    await _require_receives(mirror, other, recipient, token)
    held = coins = own.balance if own else 0
    if token_id:
        holding = await mirror.holding(payer, token_id)
        held = holding.balance if holding else 0
    require_held(token, units or 1, held, "the transfer")
    fee = cap * len(nodes.ids)
    units = units or (held if token_id else max(held - fee, 1))
    require_held(chain.native, fee + (0 if token_id else units), coins, "the transfer with its fee")
    transfer = hedera_protobuf.transfer(token_id, payer, recipient, units)
    return HederaOwnerTransaction(
        wallet, payer, transfer, units, nodes, cap, withdrawn(token, units, recipient)
    )


async def _prepare_revocation(
    mirror: MirrorNode, wallet: Wallet, token: Token, spenders: list[EntityId]
) -> HederaOwnerTransaction:
    require_not_native(token)
    payer, token_id = wallet.accounts[mirror.chain.name].id, entity_at(token.address)
    assert token_id
    usd = _TOKEN_FEE_CAP_USD * len(spenders)
    cap, nodes = await asyncio.gather(_tinybars(mirror, usd), choose_nodes(mirror))
    revocation = hedera_protobuf.revocation(token_id, payer, spenders)
    return HederaOwnerTransaction(wallet, payer, revocation, 0, nodes, cap, revoked(token, spenders))


async def _send(
    chain: HederaChain, ledger: Ledger, prepared: HederaOwnerTransaction, pay: ChargeFee | None
) -> TransactionId:
    """Return the id of a transaction that a node has or, if its answer was lost, may have."""
    key, owner, chain_id = prepared.wallet.key, prepared.wallet.address, chain.chain_id
    transaction_id = TransactionId(prepared.payer, time.time_ns() - _BACKDATED_NS)
    nodes, action = prepared.nodes, prepared.action
    bodies = {
        node: hedera_protobuf.body(action, transaction_id, node, prepared.fee_cap) for node in nodes.ids
    }
    entry = {
        **prepared.entry,
        "wallet": checksummed(owner),
        "chain_id": chain_id,
        "account_id": prepared.payer,
        "transaction_id": str(transaction_id),
    }
    slot = transaction_slot(chain_id, transaction_id)
    await hold_slot(ledger, owner, slot, entry, prepared.max_fee, pay)
    copies = [
        (n, hedera_protobuf.signed(body, key.public_key, sign_body(key, body))) for n, body in bodies.items()
    ]
    method, unanswered = "cryptoTransfer" if "cryptoTransfer" in action else "approveAllowances", False
    for node, copy in copies * _ROUNDS:
        status = await nodes.submit(node, method, copy)
        if status is not None and status not in NODE_IS_BUSY:
            # After a lost answer, a refusal says nothing of the copy that was sent before.
            if unanswered or status in (Status.OK, Status.DUPLICATE_TRANSACTION):
                return transaction_id
            message = f"The network refused the transaction with {status_name(status)}. Nothing was sent."
            raise SwapgateError(Code.TX_REVERTED, message)
        unanswered |= status is None
        await asyncio.sleep(_POLL_SECONDS)
    if not unanswered:
        raise SwapgateError(
            Code.UPSTREAM_UNAVAILABLE, "Every node was busy or out of reach, and nothing was sent. Try again."
        )
    return transaction_id


async def _is_final(nodes: ChosenNodes, transaction_id: TransactionId) -> bool:
    """Waits for a minute. Raises TX_REVERTED for a transaction that reached consensus and failed."""
    status = None
    with suppress(TimeoutError, SwapgateError):
        async with asyncio.timeout(_WAIT_SECONDS):
            while (status := await nodes.receipt(transaction_id)) is None:  # noqa: ASYNC110
                await asyncio.sleep(_POLL_SECONDS)
    if status not in (None, Status.SUCCESS):
        assert status is not None
        message = f"{transaction_id} failed with {status_name(status)}, and cost only its fee."
        raise SwapgateError(Code.TX_REVERTED, message)
    return status is not None


async def _tinybars(mirror: MirrorNode, usd: Fraction) -> int:
    rate = (await mirror.exchange_rate()).at(time.time())
    return math.ceil(usd / rate.usd_per_hbar * Fraction(10) ** mirror.chain.native.decimals)


async def _require_receives(
    mirror: MirrorNode, found: Account | None, recipient: EntityId, token: Token
) -> None:
    if found is None or found.deleted:
        raise _invalid(f"there is no account {recipient} on {mirror.chain.name}.")
    if found.receiver_must_sign:
        raise _invalid(f"{recipient} takes only transfers that it signs too.")
    token_id = entity_at(token.address)
    if token_id and not found.automatic_associations and not await mirror.holding(recipient, token_id):
        message = f"{recipient} has not associated {token.symbol}. Its owner must do that first."
        raise SwapgateError(Code.TOKEN_NOT_ASSOCIATED, message)


def _invalid(problem: str, field: str = "recipient") -> SwapgateError:
    return SwapgateError(Code.INVALID_ARGUMENT, f"{field}: {problem}")
