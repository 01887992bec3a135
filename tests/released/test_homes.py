"""Homes that earlier releases wrote, under today's services. tools/store_release.py adds a release's own.

Each home is opened twice: by tests that change nothing, and by one that carries on where its owner left off.
"""

import json
import tempfile
from contextlib import ExitStack, contextmanager
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.harness.postgres import postgres_database
from tests.harness.stack import refused, wait_for
from tests.released import stored_files, world
from tests.released.clock import WRITING_STARTS, clock_at
from tests.released.running_home import command, running_home

HOMES = sorted(path.parent for path in Path(__file__).with_name("homes").glob("*/*/record.json"))
SWAP = {"chain": "devnet", "amount": "25", "token_in": "USDC", "token_out": "WETH"}
SUCCESS = "OPERATION_STATUS_SUCCESS"


def name_of(folder):
    return f"{folder.parent.name}-{folder.name}"


@contextmanager
def opened(folder, prepare=lambda home: home):
    """Yields the running home, its `record` of what the release said, and the chains as it left them."""
    record = json.loads((folder / "record.json").read_bytes())
    with ExitStack() as cleanup:
        urls = {dump.stem: cleanup.enter_context(postgres_database()) for dump in folder.glob("*.sql")}
        # Long before the first stored block, however slowly the chains start.
        clock = cleanup.enter_context(clock_at(WRITING_STARTS - 3600))
        chains = cleanup.enter_context(world.start_chains())
        chains.mine_again(record["history"])
        clock.set(record["stopped_at"] + 1)
        for chain in chains.cross.chains:
            chain.follow_wall_clock()
            chain.mine()
        chains.post_again(record["history"])
        hedera = cleanup.enter_context(world.start_hedera())
        home = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="sg-")))
        stored_files.restore(folder, home, urls, world.endpoints(chains, hedera, urls))
        for url in urls.values():
            clock.share_with(url)
        running = cleanup.enter_context(running_home(prepare(home)))
        yield SimpleNamespace(running=running, record=record, chains=chains, hedera=hedera)


def as_stored(today, stored):
    """Today's value without the fields that have been added since."""
    if isinstance(stored, dict) and isinstance(today, dict):
        return {key: as_stored(today.get(key), value) for key, value in stored.items()}
    if isinstance(stored, list) and isinstance(today, list) and len(stored) == len(today):
        return list(map(as_stored, today, stored))
    return today


def assert_holds(today, stored):
    assert stored
    assert as_stored(today, stored) == stored


class TestAsItWasLeft:
    @pytest.fixture(scope="class", params=HOMES, ids=name_of)
    @staticmethod
    def home(request):
        with opened(request.param) as found:
            log = found.running.home / "logs/router.log"
            wait_for(lambda: "memory is ready" in log.read_text(), "memory to open both stores")
            yield found

    def test_each_operation_has_every_field(self, home):
        stored = home.record["operations"]
        assert {each["request_id"] for each in stored} == set(home.record["writes"])
        for operation in stored:
            assert_holds(home.running.operation(operation["request_id"]), operation)
        listed = home.running.call("ListOperations", wallet="evm")["operations"]
        evm = [each["operation_id"] for each in stored if each["chain"] == "devnet"]
        assert [each["operation_id"] for each in listed] == evm

    def test_each_request_id_gives_its_first_reply_and_trades_nothing(self, home):
        devnet = home.chains.devnet
        nonce, count = devnet.nonce(devnet.wallet), len(home.running.call("ListOperations")["operations"])
        for write in home.record["writes"].values():
            if "reply" in write:
                assert_holds(home.running.call(write["rpc"], **write["request"]), write["reply"])
        assert len(home.running.call("ListOperations")["operations"]) == count
        assert (devnet.nonce(devnet.wallet), home.hedera.records) == (nonce, [])
        with refused("SAFETY_NONCE_CONFLICT"):
            home.running.call("ExecuteSwap", **SWAP, request_id="swap")

    def test_the_budgets_are_as_used(self, home):
        for wallet, chain in (("evm", "devnet"), ("hedera", "hedera-devnet")):
            stored = home.record["limits"][wallet]
            today = home.running.call("GetLimits", wallet=wallet, chain=chain)
            assert_holds(today["limits"], stored["limits"])
            assert_holds(today["budgets"], stored["budgets"])
            assert Decimal(next(b["used"] for b in today["budgets"] if b["name"] == "day_usd")) > 0

    def test_the_pause_holds(self, home):
        assert home.running.call("GetLimits", wallet="evm")["paused"]

    def test_the_approvals_stand(self, home):
        today, stored = home.running.report("approvals")["approvals"], home.record["approvals"]
        assert {each["state"] for each in stored} == {"APPROVAL_STATE_PENDING", "APPROVAL_STATE_APPROVED"}
        for now, then in zip(today, stored, strict=True):
            # The signer works the date out from two clocks.
            assert abs(int(now["expires_at"]) - int(then["expires_at"])) <= 2
            assert_holds(now | {"expires_at": then["expires_at"]}, then)

    def test_the_audit_log_goes_on_from_its_head(self, home):
        stored = home.record["audit"]
        assert home.running.report("audit", "verify", "--head", stored["head"])["entries"] > stored["entries"]

    def test_the_keys_keep_their_addresses_and_accounts(self, home):
        assert_holds(home.running.report("keys", "list"), home.record["keys"])

    def test_the_api_token_keeps_its_scope(self, home):
        assert_holds(home.running.report("auth", "list"), home.record["tokens"])
        token = home.record["writes"]["swap-by-token"]["request"]["token"]
        listed = home.running.call("ListOperations", token=token)["operations"]
        assert {each["chain"] for each in listed} == {"devnet"}

    def test_memory_has_its_episodes(self, home):
        assert home.running.report("memory", "show")["episodes"] == home.record["episodes"] > 0


@pytest.mark.parametrize(
    "folder",
    [pytest.param(each, marks=[pytest.mark.long] * (each.name == "postgres")) for each in HOMES],
    ids=name_of,
)
def test_the_owner_resumes_and_all_goes_on(folder):
    with opened(folder) as home:
        running, cross, writes = home.running, home.chains.cross, home.record["writes"]

        def succeeds(request_id):
            def ended():
                status = running.operation(request_id)["status"]
                return not status.endswith(("SUBMITTED", "AWAITING_APPROVAL")) and status

            assert wait_for(ended, request_id) == SUCCESS, running.operation(request_id)

        with refused("SAFETY_PAUSED") as caught:
            running.call("ExecuteSwap", **SWAP)
        assert "Away until Monday" in caught.message

        cross.hosted.filler.start()
        cross.filler.start()
        succeeds("order")
        succeeds("intent")

        command(running.home, "resume")
        assert running.call("ExecuteSwap", **SWAP)["status"] == SUCCESS
        on_hedera = writes["hedera-swap"]["request"] | {"request_id": "another"}
        assert running.call("ExecuteSwap", **on_hedera)["status"] == SUCCESS

        assert running.call("ExecuteSwap", **writes["too-large"]["request"])["status"] == SUCCESS
        command(running.home, "approvals", "approve", writes["waiting"]["reply"]["approval_id"])
        succeeds("waiting")

        # The wallet holds more of the unpriced token than the signer bought, and may sell only that.
        bought = (writes[each]["reply"]["token_out"] for each in ("first-purchase", "second-purchase"))
        stock = sum(int(each["amount_raw"]) for each in bought)
        stock -= int(writes["sale"]["reply"]["token_in"]["amount_raw"])
        sale = writes["sale"]["request"] | {"request_id": "all"}
        with refused("SAFETY_SPENDING_LIMIT_EXCEEDED") as caught:
            running.call("ExecuteSwap", **sale | {"amount": f"{stock + 1}e-18"})
        assert caught.facts["budget"] == "day_sell"
        assert running.call("ExecuteSwap", **sale | {"amount": f"{stock}e-18"})["status"] == SUCCESS
        running.report("audit", "verify", "--head", home.record["audit"]["head"])


@pytest.mark.long
def test_restored_from_a_backup_it_follows_what_was_signed_and_trades_nothing_again():
    def restored(home):
        command(home, "backup", home / "file")
        # A released router kept no trail, so the hold would answer every new id before the signer could.
        options = "--no-hold", "--passphrase-file", home / "signer/passphrase"
        command(home / "new", "restore", home / "file", *options)
        return home / "new"

    with opened(next(each for each in HOMES if each.name == "sqlite"), restored) as home:
        running, cross, writes = home.running, home.chains.cross, home.record["writes"]
        cross.hosted.filler.start()
        cross.filler.start()

        def end_of(request_id):
            def has_ended():
                return not running.operation(request_id)["status"].endswith(("SUBMITTED", "APPROVAL"))

            wait_for(has_ended, request_id)
            return running.operation(request_id)["status"].removeprefix("OPERATION_STATUS_")

        assert [end_of(each) for each in ("order", "intent", "waiting")] == ["SUCCESS", "SUCCESS", "EXPIRED"]
        command(running.home, "resume")
        with refused("TX_TIMEOUT") as caught:
            running.call("ExecuteSwap", **writes["waiting"]["request"])
        assert "may have traded since" in caught.message
        with refused("SAFETY_SPENDING_LIMIT_EXCEEDED"):  # the owner had approved it
            running.call("ExecuteSwap", **writes["too-large"]["request"])
        assert running.call("ExecuteSwap", **writes["hedera-swap"]["request"])["replayed"]
        assert running.call("ExecuteSwap", **SWAP)["status"] == SUCCESS
        running.report("audit", "verify", "--head", home.record["audit"]["head"])


def test_the_first_release_is_stored_with_key_files_of_both_versions():
    first = [folder for folder in HOMES if folder.parent.name == "e571951"]
    assert [folder.name for folder in first] == ["postgres", "sqlite"]
    for folder in first:
        keys = (folder / "home/signer/keys").glob("*.json")
        assert {json.loads(path.read_bytes())["version"] for path in keys} == {1, 2}
