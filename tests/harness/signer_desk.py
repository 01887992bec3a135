"""A signer alone on a devnet, with a clock that tests set, and the requests that a router would send it."""

import copy
import json
import subprocess
import sys
import time
import uuid
from decimal import Decimal
from pathlib import Path

import grpc

from swapgate.core.addresses import NATIVE, Address, checksummed
from swapgate.protocols import erc20, permit2
from swapgate.protocols.abi import MAX_UINT256, Call, to_hex
from swapgate.protocols.universal_router import SENDER, V3Swap, encode_execute
from swapgate.runtime.database import Database
from swapgate.v1 import signer_admin_pb2 as admin_pb
from swapgate.v1 import signer_pb2 as pb
from swapgate_cli import dev_home
from swapgate_signer.ledger import audit
from swapgate_signer.ledger.ledger import ledger_path
from swapgate_signer.policy.file import Limits
from tests.harness.stack import Stack, refused, wait_for

HOUR, DAY, GWEI = 3600, 86_400, 10**9
STRANGER = Address("0x" + "5a" * 20)
DEFAULT_LIMITS = {key: int(value) for key, value in Limits() if value}
"""As `limits`, undoes the dev policy's higher ones."""

_ROOT = Path(__file__).parents[2]


class Requests:
    """Builds requests for the devnet's wallet. Amounts are display units, tokens symbols or `Token`s."""

    def __init__(self, devnet):
        self.devnet = devnet
        self.contracts = devnet.chain.contracts
        self.universal_router = devnet.chain.router
        self.offsets = {"wall": 0, "steady": 0, "database": 0}
        self._nonce = 1000

    def now(self):
        return int(time.time() + self.offsets["wall"])

    def token(self, token):
        return self.devnet.tokens[token] if isinstance(token, str) else token

    def units(self, amount, token):
        return int(Decimal(str(amount)) * 10 ** self.token(token).decimals)

    def transaction(self, call, **fields):
        """At a nonce of its own, far from the chain's, unless `fields` name one. Gas is $0.90."""
        self._nonce += 1
        usual = {
            "request_id": uuid.uuid4().hex,
            "chain_id": self.devnet.chain_id,
            "nonce": self._nonce,
            "gas_limit": 300_000,
            "max_fee_per_gas": GWEI,
            "max_priority_fee_per_gas": 1,
        }
        return pb.SignTransactionRequest(
            to=call.to, value=str(call.value), data=to_hex(call.data), **(usual | fields)
        )

    def execute(self, *commands, lifetime=300, value=0, **fields):
        data = encode_execute(commands, self.now() + lifetime, "2.0")
        return self.transaction(Call(self.universal_router, data, value), **fields)

    def leg(self, amount, sold, least, bought, to=SENDER, fee=500):
        path = (self.token(sold).address, self.token(bought).address)
        return V3Swap(True, to, self.units(amount, sold), self.units(least, bought), path, (fee,), True)

    def swap(self, amount=100, least=None, sold="USDC", bought="DAI", to=SENDER, fee=500, **fields):
        """By default dollars for as many dollars."""
        leg = self.leg(amount, sold, amount if least is None else least, bought, to, fee)
        return self.execute(leg, **fields)

    def approve(self, token, spender, units, **fields):
        return self.transaction(erc20.APPROVE.call(self.token(token).address, spender, units), **fields)

    def pay(self, to, amount, token="USDC", **fields):
        units, address = self.units(amount, token), self.token(token).address
        call = Call(to, value=units) if address == NATIVE else erc20.TRANSFER.call(address, to, units)
        return self.transaction(call, **fields)

    def cancel(self, **fields):
        return self.transaction(Call(self.devnet.wallet), **({"gas_limit": 21_000} | fields))

    def details(self, token="USDC", units=10**9, lifetime=600, nonce=0):
        address, expiration = self.token(token).address, self.now() + lifetime
        return pb.PermitDetails(token=address, amount=str(units), expiration=expiration, nonce=nonce)

    def permit(self, *details, spender=None, lifetime=600, **fields):
        """A batch where there are several `details`."""
        terms = {"spender": spender or self.universal_router, "sig_deadline": self.now() + lifetime}
        if len(details) > 1:
            fields["permit_batch"] = pb.PermitBatch(details=details, **terms)
        else:
            fields["permit_single"] = pb.PermitSingle(details=(*details, self.details())[0], **terms)
        usual = {"request_id": uuid.uuid4().hex, "chain_id": self.devnet.chain_id}
        return pb.SignTypedDataRequest(**(usual | fields))


class Desk(Requests, Stack):
    """Takes Stack's options. The policy's limits are the defaults."""

    def __init__(self, devnet, limits=None, database_url=None, **options):
        Requests.__init__(self, devnet)
        if database_url:
            options["settings"] = {"signer": {"database_url": database_url}, **options.get("settings", {})}
        Stack.__init__(self, devnet, (), limits=DEFAULT_LIMITS | (limits or {}), **options)
        self._first_policy = copy.deepcopy(self._policy)
        self.process = None

    def __enter__(self):
        Stack.__enter__(self)
        self._cleanup.callback(self.kill_signer)
        self.move_clock()
        self.start_signer()
        return self

    def start_signer(self):
        with (self.home / "signer.log").open("a") as log:
            command = [sys.executable, "-m", "tests.harness.signer_launcher", self.home]
            environment = self._environment("signer")
            self.process = subprocess.Popen(
                command, cwd=_ROOT, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

        def serves():
            assert self.process.poll() is None, (self.home / "signer.log").read_text()
            try:
                self.admin.ListApprovals(admin_pb.ListApprovalsRequest())
                return self.signer.ListWallets(pb.ListWalletsRequest())
            except grpc.RpcError:
                return None

        wait_for(serves, "the signer")

    def kill_signer(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def restart_signer(self):
        self.kill_signer()
        self.start_signer()

    def move_clock(self, steady=0, wall=0, database=None):
        """`steady` is time that passes; `wall` is what the date shows. Real time moves both.

        PostgreSQL's date moves with the time that passes, unless `database` says otherwise.
        """
        moves = {"wall": wall, "steady": steady, "database": steady if database is None else database}
        self.offsets = {name: self.offsets[name] + seconds for name, seconds in moves.items()}
        (self.home / "clock.new").write_text(json.dumps(self.offsets))
        (self.home / "clock.new").replace(self.home / "clock.json")

    def reset(self):
        """The first policy, the true date, no pause, and every charge and approval lapsed."""
        self._policy = copy.deepcopy(self._first_policy)
        self.move_clock(steady=2 * DAY, wall=-self.offsets["wall"])
        self.set_policy()
        self.admin.Resume(admin_pb.ResumeRequest())
        return self

    def set_policy(self, chain=None, allow=None, wallets=None, **limits):
        """`allow` maps a token to its `price` table."""
        tokens = {}
        for token, price in (allow or {}).items():
            tokens |= dev_home.allowed(self.token(token), price)
        self.edit_policy({"chains": {"devnet": {"tokens": tokens}}})
        self.edit_policy({"limits": limits, "wallets": wallets, "chains": {"devnet": chain or {}}})
        return self.admin.ReloadPolicy(admin_pb.ReloadPolicyRequest(rollback=True))

    def sign(self, request):
        if isinstance(request, pb.SignTypedDataRequest):
            return self.signer.SignTypedData(request)
        return self.signer.SignTransaction(request)

    def check(self, request, **fields):
        field = "typed_data" if isinstance(request, pb.SignTypedDataRequest) else "transaction"
        return self.signer.CheckPolicy(pb.CheckPolicyRequest(**{field: request}, **fields))

    def refuses(self, code, request):
        """CheckPolicy and signing must agree on the refusal, and nothing may be charged."""
        before = self.used(request.wallet)
        first = next((verdict.code for verdict in self.check(request).verdicts if not verdict.passed), None)
        with refused(code) as caught:
            self.sign(request)
        assert (first, self.used(request.wallet)) == (code, before)
        return caught

    def budget(self, wallet=""):
        return self.signer.GetBudget(pb.GetBudgetRequest(wallet=wallet, chain_id=self.devnet.chain_id))

    def used(self, wallet=""):
        return {budget.name: Decimal(budget.used) for budget in self.budget(wallet).budgets}

    def approvals(self, closed=False):
        return self.admin.ListApprovals(admin_pb.ListApprovalsRequest(include_closed=closed)).approvals

    def audit_entries(self):
        database = Database(self.settings.signer.database_url or ledger_path(self.home), "signer")
        try:
            return [json.loads(entry.text) for entry in audit.read_entries(database)]
        finally:
            database.close()

    def send(self, request):
        """Sign at the wallet's next nonce, and return the receipt."""
        request.nonce, request.max_fee_per_gas = self.devnet.nonce(self.wallet), 2 * GWEI
        return self.broadcast(self.sign(request))

    def broadcast(self, signed):
        assert self.devnet.rpc("eth_sendRawTransaction", signed.raw_transaction) == signed.tx_hash
        return wait_for(lambda: self.devnet.rpc("eth_getTransactionReceipt", signed.tx_hash), "the receipt")

    def grant_standing_allowance(self, *tokens):
        """As earlier swaps would have left it."""
        for token in tokens:
            address, contract = self.token(token).address, self.contracts.permit2
            self.devnet.send(self.wallet, erc20.APPROVE.call(address, contract, MAX_UINT256))
            terms = (address, self.universal_router, 2**160 - 1, 2**48 - 1)
            self.devnet.send(self.wallet, permit2.APPROVE.call(contract, *terms))


def listed(*addresses):
    return [checksummed(address) for address in addresses]
