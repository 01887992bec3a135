"""A signer alone on the Hedera simulator, and the requests that a router would send it."""

import asyncio
import json
import time
import uuid
from decimal import Decimal

from swapgate.core.hedera import TransactionId
from swapgate.nodes.hedera.consensus import Consensus
from swapgate.nodes.hedera.port import ContractCall
from swapgate.nodes.mirror_node import MirrorNode
from swapgate.protocols.saucerswap import Path, Swap, swap_call
from swapgate.v1 import signer_admin_pb2 as admin_pb
from swapgate.v1 import signer_pb2 as pb
from tests.harness.commands import invoke
from tests.harness.hedera import HederaStack
from tests.harness.hedera_bodies import HBAR, ROUTER, WHBAR, Bodies
from tests.harness.stack import refused


class HederaDesk(HederaStack):
    """The wallets are `ed`, and `ec`, whose account has an alias. HBAR is $0.10, and gas 85 tinybars."""

    def __init__(self, network):
        self.accounts = {"ed": network.create_account(), "ec": network.create_account("ecdsa", alias=True)}
        super().__init__(network, ["signer"], more_keys=self.accounts)
        self.friend = network.create_account("ecdsa", alias=True, automatic_slots=-1)
        self.ed, self.ec = (Bodies(each.id, each.address) for each in self.accounts.values())

    def set_policy(self, chain=None, **limits):
        twap = {"source": "twap", "pool": self.hedera.pool("SAUCE", "HBAR").address, "quote": "0.0.1456986"}
        tokens = {
            "0.0.456858": {"symbol": "USDC", "decimals": 6, "price": {"source": "fixed", "usd": 1}},
            "0.0.731861": {"symbol": "SAUCE", "decimals": 6, "price": twap},
        }
        table = {"tokens": tokens} | (chain or {})
        self._policy = {"version": 1, "limits": limits, "chains": {self.hedera.name: table}}
        self.edit_policy(None)
        self.admin.ReloadPolicy(admin_pb.ReloadPolicyRequest())

    def request(self, bodies, wallet="ed", request_id=None):
        return pb.SignHederaTransactionRequest(
            request_id=request_id or uuid.uuid4().hex, wallet=wallet, network=self.hedera.name, bodies=bodies
        )

    def sign(self, *arguments, **options):
        return self.signer.SignHederaTransaction(self.request(*arguments, **options))

    def check(self, bodies, wallet="ed", preceding=()):
        before = [self.request(each, wallet) for each in preceding]
        request = pb.CheckPolicyRequest(
            hedera_transaction=self.request(bodies, wallet), preceding_hedera=before
        )
        return self.signer.CheckPolicy(request)

    def refuses(self, code, bodies, wallet="ed"):
        """CheckPolicy and signing must agree, and nothing may be charged."""
        before = self.used(wallet)
        assert next(each.code for each in self.check(bodies, wallet).verdicts if not each.passed) == code
        with refused(code) as caught:
            self.sign(bodies, wallet)
        assert self.used(wallet) == before
        return caught.message

    def budget(self, wallet="ed"):
        return self.signer.GetBudget(pb.GetBudgetRequest(wallet=wallet, chain_id=self.hedera.chain_id))

    def used(self, wallet="ed"):
        return {each.name: Decimal(each.used) for each in self.budget(wallet).budgets}

    def charged(self, action):
        before = self.used()
        action()
        return {
            name: used - before.get(name, 0)
            for name, used in self.used().items()
            if used != before.get(name, 0)
        }

    def execute(self, wallet, *payloads, status=22):
        """Build each with the SDK, have it signed and send it. Returns the effects that the signer read."""
        effects = []

        async def work():
            mirror = MirrorNode(self.hedera.chain)
            consensus = Consensus(self.hedera.chain, mirror)
            try:
                for payload in payloads:
                    transaction_id = TransactionId(self.accounts[wallet].id, time.time_ns() - 5 * 10**9)
                    bodies = await consensus.build(payload, transaction_id, 2 * HBAR)
                    reply = self.sign(bodies, wallet)
                    copies = await consensus.attach(bodies, reply.public_key, reply.signatures)
                    assert (await consensus.submit(copies[-1])).status_name == "OK"
                    assert await consensus.receipt(transaction_id) == status
                    effects.append(reply.effects)
            finally:
                await consensus.close()
                await mirror.close()

        asyncio.run(work())
        return effects

    def swap(self, wallet, tokens, amount, least, to=None, fee=1500):
        terms = (True, amount, least, to or self.accounts[wallet].address, int(time.time()) + 300)
        swap = Swap(Path(tokens, (fee,)), *terms, hbar_in=tokens[0] == WHBAR, hbar_out=tokens[1] == WHBAR)
        call = swap_call(ROUTER, swap)
        return ContractCall(self.hedera.chain.contracts.router, call.data, 1_500_000, call.value)

    def withdraw(self, amount, token, to, wallet="ed"):
        terms = {"wallet": wallet, "chain": self.hedera.name, "token": token, "amount": amount}
        return self.admin.Withdraw(admin_pb.WithdrawRequest(recipient=to, **terms))

    def audit(self):
        return [json.loads(line)["entry"] for line in invoke(self.home, "audit", "export").splitlines()]
