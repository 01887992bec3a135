"""The owner's withdrawals and revocations, against a router that gets in their way."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from swapgate.protocols import erc20, permit2
from swapgate.v1 import signer_admin_pb2 as pb
from tests.harness.commands import invoke
from tests.harness.proxy import FaultProxy, RpcError
from tests.harness.signer_desk import DAY, GWEI, STRANGER
from tests.harness.stack import refused, wait_for

CONFLICT = "SAFETY_NONCE_CONFLICT"


def withdraw(desk, **fields):
    usual = {"chain": "devnet", "token": "USDC", "amount": "10", "recipient": STRANGER}
    return desk.admin.Withdraw(pb.WithdrawRequest(**(usual | fields)))


@contextmanager
def no_mining(devnet):
    devnet.rpc("evm_setAutomine", False)
    try:
        yield
    finally:
        devnet.rpc("evm_setAutomine", True)
        devnet.mine()


def pooled(devnet):
    content = devnet.rpc("txpool_content")
    return [tx for group in content.values() for by_nonce in group.values() for tx in by_nonce.values()]


def test_the_router_gets_no_signature_at_a_withdrawals_nonce(desk, devnet):
    nonce = devnet.nonce(desk.wallet)
    with ThreadPoolExecutor() as pool, no_mining(devnet):
        pending = pool.submit(withdraw, desk)
        wait_for(lambda: pooled(devnet))
        desk.refuses(CONFLICT, desk.cancel(nonce=nonce, max_fee_per_gas=20 * GWEI))
        desk.refuses(CONFLICT, desk.swap(nonce=nonce))
        desk.sign(desk.cancel(nonce=nonce + 1))
    assert pending.result().mined
    desk.restart_signer()
    desk.refuses(CONFLICT, desk.cancel(nonce=nonce))
    desk.move_clock(DAY)
    desk.sign(desk.cancel(nonce=nonce))


def test_a_withdrawal_that_the_node_refuses_holds_no_nonce(desk, devnet):
    def hook(request):
        return RpcError(-32000, "no room") if request.method == "eth_sendRawTransaction" else None

    with FaultProxy(devnet.rpc_url, hook) as proxy:
        desk.set_policy(chain={"rpc_urls": [proxy.url]})
        with refused("UPSTREAM_UNAVAILABLE"):
            withdraw(desk)
    desk.sign(desk.cancel(nonce=devnet.nonce(desk.wallet)))


def test_nothing_is_withdrawn_to_a_bridges_contracts(desk, devnet):
    assert withdraw(desk, dry_run=True).recipient.lower() == STRANGER
    for contract in (devnet.chain.spoke_pool, devnet.chain.origin_settler):
        with refused("INVALID_ARGUMENT") as caught:
            withdraw(desk, recipient=contract, dry_run=True)
        assert "would keep the funds" in caught.message


def test_a_withdrawal_outbids_what_is_pending(desk, devnet):
    nonce, before = devnet.nonce(desk.wallet), devnet.balance(desk.token("USDC"), STRANGER)
    desk.sign(desk.cancel(nonce=nonce, gas_limit=1, max_fee_per_gas=10**15))  # no node would take it
    stuck = desk.sign(desk.cancel(nonce=nonce, max_fee_per_gas=500 * GWEI))
    with ThreadPoolExecutor() as pool, no_mining(devnet):
        devnet.rpc("eth_sendRawTransaction", stuck.raw_transaction)
        pending = pool.submit(withdraw, desk, replace_pending=True)
        (sent,) = wait_for(lambda: [tx for tx in pooled(devnet) if tx["hash"] != stuck.tx_hash])
    assert (int(sent["nonce"], 16), pending.result().mined) == (nonce, True)
    assert 550 * GWEI <= int(sent["maxFeePerGas"], 16) < 600 * GWEI
    assert devnet.balance(desk.token("USDC"), STRANGER) - before == 10 * 10**6
    assert devnet.nonce(desk.wallet) == nonce + 1


def test_the_operator_revokes_on_both_layers_with_no_reserve_left(desk, devnet):
    usdc, contract = desk.token("USDC").address, desk.contracts.permit2
    desk.grant_standing_allowance("USDC")
    desk.set_policy(chain={"recovery_reserve": 0})
    desk.admin.Pause(pb.PauseRequest())
    desk.refuses("SAFETY_SPENDING_LIMIT_EXCEEDED", desk.approve("USDC", contract, 0))

    def allowances():
        inner = devnet.read(permit2.allowance(contract, desk.wallet, usdc, desk.universal_router))
        return bool(devnet.read(erc20.ALLOWANCE.read(usdc, desk.wallet, contract))), bool(inner.amount)

    assert "Would revoke" in invoke(desk.home, "revoke", "usdc", "--dry-run")
    assert allowances() == (True, True)
    assert "Revoked" in invoke(desk.home, "revoke", "usdc")
    assert allowances() == (False, True)
    invoke(desk.home, "revoke", "usdc", "--through-permit2", "--replace-pending")
    assert allowances() == (False, False)
    assert desk.audit_entries()[-1]["event"] == "revoked" and not any(desk.used().values())
    assert "revoked" in invoke(desk.home, "audit", "export", "--format", "csv")
    with refused("INVALID_ARGUMENT"):
        desk.admin.Revoke(pb.RevokeRequest(chain="devnet", token="ETH"))
