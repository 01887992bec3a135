"""No key or passphrase in any log, error, database or process argument."""

import base64
import subprocess
import sys
from pathlib import Path

import grpc
import pytest
from eth_account import Account

from swapgate.v1 import signer_admin_pb2 as admin_pb
from swapgate.v1 import signer_pb2 as pb
from swapgate_cli.dev_home import dev_environment
from tests.harness.signer_desk import STRANGER, Requests
from tests.harness.stack import SWAPGATE, OwnerStub, Stack, wait_for

KEY = bytes.fromhex("7c1e" * 8 + "93ab" * 8)
PASSPHRASE, WRONG, API_KEY = "the-true-passphrase", "a-mistyped-passphrase", "a-providers-secret-api-key"
SECRETS = [
    *(
        KEY,
        KEY.hex().encode(),
        KEY.hex().upper().encode(),
        base64.b64encode(KEY),
        str(int.from_bytes(KEY)).encode(),
    ),
    *(text.encode() for text in (PASSPHRASE, WRONG)),
]


def test_no_secret_is_shown_or_stored(devnet):
    said, requests = [], Requests(devnet)
    address = Account.from_key(KEY).address.lower()
    devnet.mint(devnet.tokens["ETH"], address, 10**18)
    own_node = {"chains": {"devnet": {"rpc_urls": [f"{devnet.rpc_url}/{API_KEY}", devnet.rpc_url]}}}
    with Stack(devnet, (), key=False, settings={"log_level": "debug"}, policy=own_node) as stack:

        def run(*arguments, input="", status=0):
            done = stack.cli(*arguments, input=input)
            assert done.returncode == status, done.stderr
            said.append(done.stdout + done.stderr)

        def fail(method, request):
            with pytest.raises(grpc.RpcError) as raised:
                method(request)
            said.append(f"{raised.value} {raised.value.trailing_metadata()}")

        run("keys", "import", input=f"0x{KEY.hex()}\n{PASSPHRASE}\n")
        run("keys", "import", "second", input=f"{KEY.hex()}0\n{PASSPHRASE}\n", status=1)
        run("keys", "import", KEY.hex(), status=1)
        run("signer", input=f"{WRONG}\n", status=2)

        command = [*SWAPGATE, "signer", "--home", stack.home]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(command, env=dev_environment(), text=True, **pipes) as signer:
            try:
                print(PASSPHRASE, file=signer.stdin, flush=True)
                wait_for(lambda: (stack.home / "signer/signer.sock").exists())
                wallets = stack.signer.ListWallets(pb.ListWalletsRequest(), wait_for_ready=True).wallets
                assert [wallet.address.lower() for wallet in wallets] == [address]
                said.append(str(stack.signer.SignTransaction(requests.swap())))
                said.append(str(stack.signer.SignTypedData(requests.permit())))
                fail(stack.signer.SignTransaction, requests.swap(to=STRANGER))
                fail(stack.signer.SignTransaction, requests.swap(wallet=KEY.hex()))
                owner = OwnerStub(stack.channel("admin"), stack.settings, PASSPHRASE)
                fail(
                    OwnerStub(stack.channel("admin"), stack.settings, WRONG).Resume, admin_pb.ResumeRequest()
                )
                withdrawal = {"chain": "devnet", "token": "ETH", "amount": "0.1"}
                fail(owner.Withdraw, admin_pb.WithdrawRequest(recipient=f"0x{KEY.hex()}", **withdrawal))
                said.append(str(owner.Withdraw(admin_pb.WithdrawRequest(recipient=STRANGER, **withdrawal))))
                said.append(
                    subprocess.check_output(["ps", "-ww", "-o", "args=", "-p", str(signer.pid)], text=True)
                )
                if sys.platform == "linux":
                    limits = Path(f"/proc/{signer.pid}/limits").read_text().splitlines()
                    assert [line.split()[4:6] for line in limits if "core" in line] == [["0", "0"]]
                stored = {path: path.read_bytes() for path in stack.home.rglob("*") if path.is_file()}
            finally:
                signer.terminate()
            said.append(signer.communicate()[0])
        run("audit", "export")

    assert {"ledger.db", "ledger.db-wal", "main.json"} <= {path.name for path in stored}
    assert '"listening"' in said[-2] and '"withdrawn"' in said[-1]
    for where, content in [*stored.items(), *((text, text.encode()) for text in said)]:
        assert not any(secret in content for secret in SECRETS), where
        assert API_KEY.encode() not in content or where == stack.home / "policy.toml"
