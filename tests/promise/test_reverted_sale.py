"""A sale that reverts, under `init` and `up`."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from swapgate.client.errors import TxRevertedError
from tests.harness.stack import wait_for
from tests.harness.trading import no_mining


def test_one_reverted_sale_of_an_unpriced_token_does_not_strand_it(owned):
    chain, token = owned.chain, owned.chain.tokens["NORET"]
    owned.owner("policy", "allow", token.address, "--unpriced")
    sale = {"chain": "ethereum", "token_in": "NORET", "token_out": "USDC", "amount": "max"}
    with owned.up() as client, ThreadPoolExecutor() as pool:
        client.execute_swap(chain="ethereum", token_in="USDC", token_out="NORET", amount=400)
        client.approve_token(chain="ethereum", token="NORET")
        with no_mining(chain):
            first = pool.submit(client.execute_swap, **sale)
            wait_for(lambda: chain.rpc("txpool_content")["pending"] or first.done(), "the sale")
            # For one block the wallet's tokens cannot move, as when their maker pauses them.
            code = chain.rpc("eth_getCode", token.address, "latest")
            chain.rpc("anvil_setCode", token.address, "0x5f5ffd")
            chain.mine()
            chain.rpc("anvil_setCode", token.address, code)
            chain.mine()
        with pytest.raises(TxRevertedError):
            first.result()
        client.execute_swap(**sale)
        assert owned.held("NORET") == 0
