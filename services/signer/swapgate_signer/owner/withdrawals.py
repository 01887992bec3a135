"""Carries out Withdraw and Revoke, each over connections of its own, and also on a chain with no policy.

Hedera's side is imported on first use, so that a signer with no Hedera chain never loads it.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

from pydantic import SecretStr

from swapgate.core.addresses import Address, checksummed, parse_address
from swapgate.core.chains import Chain
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.hedera_chains import HederaChain
from swapgate.core.tokens import Token
from swapgate.nodes.evm import EvmNode
from swapgate.runtime.messages import amount_message, token_message
from swapgate.v1 import signer_admin_pb2 as pb
from swapgate_signer.keys.lookup import evm_wallet, hedera_wallet
from swapgate_signer.ledger.writer import LedgerWriter
from swapgate_signer.owner import evm_transactions, evm_withdrawals
from swapgate_signer.policy.budgets import recovery_reserve
from swapgate_signer.signing.signer import Signer

if TYPE_CHECKING:
    from swapgate.nodes.mirror_node import MirrorNode


class Withdrawals:
    """The owner's withdrawals and revocations, which the signer builds, signs and sends by itself."""

    def __init__(self, signer: Signer) -> None:
        self._signer = signer
        self._ledger = signer.ledger
        self._nonce_lock = asyncio.Lock()

    async def withdraw(self, request: pb.WithdrawRequest, chain: Chain) -> pb.WithdrawResponse:
        wallet = evm_wallet(self._signer.wallets, request.wallet)
        recipient = parse_address(request.recipient, "recipient")
        async with self._node(chain) as node:
            token = await evm_withdrawals.find_token(node, self._listed(chain), request.token)
            async with self._nonce_lock:
                terms = await evm_transactions.read_nonce_and_fees(
                    node, self._ledger, wallet.address, request.replace_pending
                )
                prepared, units = await evm_withdrawals.prepare(
                    node, terms, wallet, token, request.amount, recipient
                )
                tx_hash = "" if request.dry_run else await evm_transactions.send(node, self._ledger, prepared)
            mined = bool(tx_hash) and await evm_transactions.is_mined(node, prepared, tx_hash)
        return pb.WithdrawResponse(
            wallet=checksummed(wallet.address),
            chain=chain.name,
            amount=amount_message(token, units),
            recipient=checksummed(recipient),
            max_fee=amount_message(chain.native, prepared.max_fee),
            tx_hash=tx_hash,
            mined=mined,
            explorer_url=chain.transaction_url(tx_hash),
        )

    async def revoke(self, request: pb.RevokeRequest, chain: Chain, is_owner: bool) -> pb.RevokeResponse:
        wallet, inner = evm_wallet(self._signer.wallets, request.wallet), request.through_permit2
        usual = chain.router if inner else chain.contracts.permit2
        spender = parse_address(request.spender.strip() or usual, "spender")
        async with self._node(chain) as node:
            token = await evm_withdrawals.find_token(node, self._listed(chain), request.token)
            async with self._nonce_lock:
                terms = await evm_transactions.read_nonce_and_fees(
                    node, self._ledger, wallet.address, request.replace_pending
                )
                prepared = await evm_withdrawals.prepare_revocation(
                    node, terms, wallet, token, spender, inner
                )
                pay = None if is_owner else partial(self._pay_from_reserve, chain)
                tx_hash = (
                    "" if request.dry_run else await evm_transactions.send(node, self._ledger, prepared, pay)
                )
            mined = bool(tx_hash) and await evm_transactions.is_mined(node, prepared, tx_hash)
        return pb.RevokeResponse(
            wallet=checksummed(wallet.address),
            chain=chain.name,
            token=token_message(token),
            spender=checksummed(spender),
            max_fee=amount_message(chain.native, prepared.max_fee),
            tx_hash=tx_hash,
            mined=mined,
            explorer_url=chain.transaction_url(tx_hash),
        )

    async def withdraw_on_hedera(
        self, request: pb.WithdrawRequest, chain: HederaChain
    ) -> pb.WithdrawResponse:
        from swapgate_signer.owner import hedera_withdrawals

        wallet = hedera_wallet(self._signer.wallets, request.wallet, chain.name)
        async with self._mirror(chain) as mirror:
            return await hedera_withdrawals.withdraw(
                mirror, self._ledger, wallet, self._listed(chain), request
            )

    async def revoke_on_hedera(
        self, request: pb.RevokeRequest, chain: HederaChain, is_owner: bool
    ) -> pb.RevokeResponse:
        from swapgate_signer.owner import hedera_withdrawals

        wallet = hedera_wallet(self._signer.wallets, request.wallet, chain.name)
        pay = None if is_owner else partial(self._pay_from_reserve, chain)
        async with self._mirror(chain) as mirror:
            return await hedera_withdrawals.revoke(
                mirror, self._ledger, wallet, self._listed(chain), request, pay
            )

    def _pay_from_reserve(
        self, chain: Chain | HederaChain, writer: LedgerWriter, wallet: Address, slot: str, fee: int
    ) -> None:
        """Anyone may revoke, but revoking again and again would burn the wallet's native coin."""
        confirmed = self._signer.in_force
        policy = confirmed.policy.chains.get(chain.chain_id)
        if policy and confirmed.policy_id == writer.policy_id and not writer.doubt:
            key, spending = recovery_reserve(chain.chain_id), writer.spending
            others = spending.used(wallet, key) - spending.in_slot(wallet, key, slot)
            if others + fee <= policy.recovery_reserve:
                writer.charge(wallet, slot, {key: fee}, "revocation")
                return
        message = "The recovery reserve does not cover this revocation, so it needs the owner's passphrase."
        raise SwapgateError(Code.UNAUTHENTICATED, message)

    def _listed(self, chain: Chain | HederaChain) -> list[Token]:
        policy = self._signer.in_force.policy.chains.get(chain.chain_id)
        return [listing.token for listing in policy.listings.values()] if policy else []

    def _urls(self, chain: Chain | HederaChain) -> tuple[SecretStr, ...]:
        policy = self._signer.in_force.policy.chains.get(chain.chain_id)
        return policy.rpc_urls if policy else ()

    @asynccontextmanager
    async def _node(self, chain: Chain) -> AsyncIterator[EvmNode]:
        node = EvmNode(chain, self._urls(chain))
        try:
            yield node
        finally:
            await node.close()

    @asynccontextmanager
    async def _mirror(self, chain: HederaChain) -> AsyncIterator["MirrorNode"]:
        from swapgate.nodes.mirror_node import MirrorNode

        mirror = MirrorNode(chain, self._urls(chain))
        try:
            yield mirror
        finally:
            await mirror.close()
