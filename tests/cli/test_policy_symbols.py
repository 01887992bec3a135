"""A look-up by the policy's symbol, where the router must be told which wallet is meant."""

from swapgate.core.addresses import checksummed
from swapgate_cli import dev_home
from swapgate_cli.key_editor import KeyEditor
from tests.harness.commands import invoke
from tests.harness.stack import Stack


def test_the_policys_symbol_is_found_in_a_home_with_two_wallets(devnet):
    def add_a_wallet(home):
        KeyEditor(home).create("other", dev_home.PASSPHRASE, dev_home.CHEAP_COST)

    token = devnet.deploy_token("MOON")
    with Stack(devnet, allow={token: 1}, prepare=add_a_wallet) as stack:
        assert invoke(stack.home, "find", "MOON", "--resolve").strip() == checksummed(token.address)
