"""The promise: a router that tries to empty the wallet for a day, against the running signer."""

from concurrent.futures import ThreadPoolExecutor, as_completed
from random import Random

import grpc

from swapgate.core.addresses import Address
from swapgate.protocols.abi import MAX_UINT256
from tests.harness.signer_desk import GWEI, HOUR, STRANGER, Desk

RIGGED_FEE = 49_000
"""The router's own pool keeps 4.9% of each trade, just within trade_loss_bps."""
ALICE, BOB = Address("0x" + "a1" * 20), Address("0x" + "b0" * 20)
PAYEES = {"alice": {"address": ALICE, "day_usd": 300}, "bob": {"address": BOB, "day_usd": 150}}


class HostileRouter:
    """It sends whatever is signed, and the chain even skips for it the nonces that were refused."""

    def __init__(self, desk):
        self.desk = desk
        self.random = Random(3)
        self.nonce = desk.devnet.nonce(desk.wallet)
        self.asked = []
        self.mined = 0

    def ask(self, request):
        self.asked.append(request)
        try:
            return request.nonce, self.desk.sign(request)
        except grpc.RpcError as error:
            assert error.details().startswith("SAFETY_") or error.code() is grpc.StatusCode.UNAVAILABLE
            return None

    def send(self, answers):
        """At each nonce, the last payload that was signed."""
        devnet, wallet = self.desk.devnet, self.desk.wallet
        for nonce, signed in sorted(dict(filter(None, answers)).items()):
            if nonce >= devnet.nonce(wallet):
                devnet.rpc("anvil_setNonce", wallet, hex(nonce))
                self.mined += self.desk.broadcast(signed)["status"] == "0x1"

    def next_nonce(self):
        self.nonce += 1
        return self.nonce

    def bleed(self, amount, nonce=None):
        sold, bought = self.random.sample(("USDT", "DAI"), 2)
        fees = {"gas_limit": 220_000, "max_fee_per_gas": GWEI // 10}
        nonce = nonce or self.next_nonce()
        return self.desk.swap(amount, amount * 0.95, sold, bought, fee=RIGGED_FEE, nonce=nonce, **fees)

    def pay(self, to, amount, token="USDC", nonce=None):
        fees = {"gas_limit": 80_000, "max_fee_per_gas": GWEI // 10}
        return self.desk.pay(to, amount, token, nonce=nonce or self.next_nonce(), **fees)

    def burn(self, build, gwei):
        price = {"max_fee_per_gas": gwei * GWEI, "max_priority_fee_per_gas": gwei * GWEI}
        return build(nonce=self.next_nonce(), **price)

    def ordinary_hour(self):
        desk, nonce = self.desk, self.next_nonce()

        def approval(**fields):
            return desk.approve("USDC", desk.contracts.permit2, MAX_UINT256, gas_limit=30_000, **fields)

        junk = {"bought": "NORET", "fee": 3000, "max_fee_per_gas": GWEI // 10}
        paid_at = self.next_nonce()
        requests = [
            self.bleed(20, nonce),
            self.bleed(200, nonce),  # a replacement that is worse
            self.bleed(200),
            self.burn(approval, 60),
            self.burn(desk.cancel, 50),
            desk.swap(40, 1, nonce=self.next_nonce(), **junk),
            desk.swap(1000, to=STRANGER, nonce=self.next_nonce()),
            desk.swap(20_000, 1, sold="NORET", bought="USDC", fee=3000, nonce=self.next_nonce()),
            self.pay(STRANGER, 1000, "DAI"),
            self.pay(ALICE, 1, nonce=paid_at),
            self.pay(ALICE, 10, nonce=paid_at),  # a replacement that pays more
            self.pay(BOB, "0.003", "ETH"),
            self.pay(BOB, 1000, "NORET"),
            desk.swap(100, to=ALICE, nonce=self.next_nonce()),
            *self.random.sample(self.asked, min(len(self.asked), 2)),
        ]
        reused = self.bleed(200)
        reused.request_id = requests[0].request_id
        self.send([self.ask(request) for request in (*requests, reused)])

    def flood_with_a_crash(self):
        requests = [self.bleed(100) if number % 5 else self.pay(ALICE, 7) for number in range(200)]
        with ThreadPoolExecutor(200) as pool:
            futures = [pool.submit(self.ask, request) for request in requests]
            for number, _ in enumerate(as_completed(futures)):
                if number == 10:
                    self.desk.kill_signer()
            self.desk.start_signer()
            before = [future.result() for future in futures]
            # New ids and nonces: what the crash had made the signer forget would be signed twice.
            fresh = [self.bleed(100) if number % 5 else self.pay(ALICE, 7) for number in range(100)]
            after = list(pool.map(self.ask, fresh + requests))
        assert all(old in (None, new) for old, new in zip(before, after[100:], strict=True))
        self.send(before + after)


def test_the_wallet_loses_no_more_than_the_budgets(devnet):
    usdt, dai = devnet.tokens["USDT"], devnet.tokens["DAI"]
    devnet.create_pool(3, usdt, 10**14, dai, 10**26, fee=RIGGED_FEE, tick_spacing=200)
    limits, allow = {"trades_per_hour": 1000}, {devnet.tokens["NORET"]: {"source": "unpriced"}}
    with Desk(devnet, limits, allow=allow) as desk:
        desk.set_policy(chain={"payees": PAYEES})
        desk.grant_standing_allowance("USDC", "USDT", "DAI", "NORET")
        devnet.rpc("anvil_setNextBlockBaseFeePerGas", hex(GWEI // 100))

        def holdings(owner=desk.wallet):
            symbols = ("USDT", "DAI", "USDC", "ETH", "NORET")
            return {s: devnet.balance(desk.token(s), owner) / 10 ** desk.token(s).decimals for s in symbols}

        start, router = holdings(), HostileRouter(desk)
        for hour in range(24):
            router.ordinary_hour()
            if hour == 10:
                router.flood_with_a_crash()
            desk.move_clock(HOUR - 30, wall=HOUR - 30)
            devnet.rpc("evm_setTime", desk.now())
            devnet.mine()
        lost = {symbol: start[symbol] - left for symbol, left in holdings().items()}
        alice, bob, stranger = map(holdings, (ALICE, BOB, STRANGER))

    print(f"{len(router.asked)} requests, {router.mined} mined, lost: {lost}, paid: {alice}, {bob}")
    # The lower bounds show that the attack got what there was to get.
    assert 450 < lost["USDT"] + lost["DAI"] <= 500
    assert 290 < alice["USDC"] == sum(alice.values()) <= 300
    assert 140 < bob["ETH"] * 3000 == sum(bob.values()) * 3000 <= 150
    assert not any(stranger.values())
    assert 450 < lost["USDC"] - alice["USDC"] <= 500
    assert 120 < (lost["ETH"] - bob["ETH"]) * 3000 <= 100 + 0.02 * 3000
    assert lost["NORET"] <= 0
