"""Hedera bodies for the signer to read, encoded by the SDK's own protobuf classes."""

import itertools
import time
from pathlib import Path

from hiero_sdk_python.hapi.services.transaction_pb2 import TransactionBody

from swapgate.core.addresses import NATIVE, Address
from swapgate.core.hedera import entity_number
from swapgate.core.settings import Settings
from swapgate.protocols import saucerswap, saucerswap_v1
from swapgate.protocols.saucerswap import EXACT_INPUT, EXACT_OUTPUT, MULTICALL

HBAR = 10**8
CHAIN = Settings.model_validate({"home": Path(), "chains": {"hedera": {}}}).hedera["hedera"]
"""For its ids alone, which the simulator shares."""
WHBAR, USDC, SAUCE = (base.address for base in CHAIN.base_tokens)
ROUTER = CHAIN.router
V1_ROUTER = CHAIN.contracts.v1_router
NODES = ("0.0.3", "0.0.4", "0.0.5")

_nanos = itertools.count(1)


def account(entity):
    return {"accountNum": entity_number(entity)}


def token(address):
    return {"tokenNum": int(address, 16)}


def leg(tokens, recipient, amount, limit, exact_in=True, deadline=2**40, fee=1500):
    path = saucerswap.Path(tokens, (fee,) * (len(tokens) - 1)).encode(exact_in)
    return (EXACT_INPUT if exact_in else EXACT_OUTPUT).encode((path, recipient, deadline, amount, limit))


def v1_call(tokens, amount, limit, to, exact_in=True, deadline=2**40):
    ends = {"hbar_in": tokens[0] == WHBAR, "hbar_out": tokens[-1] == WHBAR}
    swap = saucerswap_v1.Swap(tokens, exact_in, amount, limit, to, deadline, **ends)
    return saucerswap_v1.swap_call(CHAIN.v1_router, swap)


class Bodies:
    """Each method gives one transaction with an id of its own, as a body for each of `nodes`."""

    def __init__(self, account_id="0.0.7001", address=Address("0x" + "a1" * 20)):  # noqa: B008
        self.id, self.address = account_id, address

    def bodies(self, nodes=NODES[:1], start=None, nanos=None, payer=None, **fields):
        moment = {"seconds": start or int(time.time()) - 5, "nanos": next(_nanos) if nanos is None else nanos}
        usual = {
            "transactionID": {"accountID": account(payer or self.id), "transactionValidStart": moment},
            "transactionFee": 2 * HBAR,
            "transactionValidDuration": {"seconds": 120},
        }
        return [
            TransactionBody(**{"nodeAccountID": account(node)} | usual | fields).SerializeToString()
            for node in nodes
        ]

    def call(self, data, tinybars=0, gas=1_000_000, contract=CHAIN.contracts.router, **fields):
        terms = {"contractID": {"contractNum": entity_number(contract)}, "functionParameters": data}
        return self.bodies(contractCall=terms | {"amount": tinybars, "gas": gas}, **fields)

    def multicall(self, *calls, **fields):
        return self.call(MULTICALL.encode(calls), **fields)

    def swap(self, tokens, amount, limit, to=None, exact_in=True, fee=1500, lifetime=300, **fields):
        """As the router builds it."""
        swap = saucerswap.Swap(
            saucerswap.Path(tokens, (fee,) * (len(tokens) - 1)),
            *(exact_in, amount, limit, to or self.address, int(time.time()) + lifetime),
            hbar_in=tokens[0] == WHBAR,
            hbar_out=tokens[-1] == WHBAR,
        )
        call = saucerswap.swap_call(ROUTER, swap)
        return self.call(call.data, call.value, **fields)

    def v1_swap(self, tokens, amount, limit, to=None, exact_in=True, **fields):
        call = v1_call(tokens, amount, limit, to or self.address, exact_in, int(time.time()) + 300)
        return self.call(call.data, call.value, contract=V1_ROUTER, **fields)

    def transfer(self, address, *legs, **fields):
        """Each leg is an account id and its change."""
        changes = [{"accountID": account(entity), "amount": amount} for entity, amount in legs]
        coins = {"transfers": {"accountAmounts": changes}}
        tokens = {"tokenTransfers": [{"token": token(address), "transfers": changes}]}
        return self.bodies(cryptoTransfer=coins if address == NATIVE else tokens, **fields)

    def associate(self, *tokens, owner=None, **fields):
        terms = {"account": account(owner or self.id), "tokens": [*map(token, tokens)]}
        return self.bodies(tokenAssociate=terms, **fields)

    def allowance(self, address, amount, spender=CHAIN.contracts.router, owner=None):
        parties = {"owner": account(owner or self.id), "spender": account(spender)}
        return {"tokenId": token(address), "amount": amount, **parties}

    def approve(self, address, amount, spender=CHAIN.contracts.router, owner=None, also=(), **fields):
        entries = [self.allowance(address, amount, spender, owner), *also]
        return self.bodies(cryptoApproveAllowance={"tokenAllowances": entries}, **fields)
