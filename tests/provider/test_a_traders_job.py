"""Dollar amounts, price limits, triggers and the portfolio, behind the free tier."""

from decimal import Decimal

import pytest

from swapgate.client import Client, errors
from swapgate.v1.trigger_pb2 import TRIGGER_STATUS_DONE
from tests.harness.stack import wait_for

BUY = {"chain": "devnet", "token_in": "USDC", "token_out": "WBTC"}
SELL = {"chain": "devnet", "token_in": "WBTC", "token_out": "USDC"}


@pytest.mark.long
def test_an_agent_buys_at_a_limit_and_in_slices_and_leaves_a_stop_loss(stack, devnet):
    def held(symbol):
        return devnet.balance(devnet.tokens[symbol], devnet.wallet)

    def finish(trigger):
        def is_done():
            return (
                client.list_triggers(trigger_id=trigger.trigger_id).triggers[0].status == TRIGGER_STATUS_DONE
            )

        wait_for(is_done, "the trigger", 120)

    with Client.from_home(stack.home) as client:
        dollars = held("USDC")
        offer = client.get_quote(**BUY, amount="$100")
        with pytest.raises(errors.PriceLimitNotMetError):
            client.execute_swap(**BUY, amount="$100", min_amount_out=Decimal(offer.token_out.amount) * 2)
        client.execute_swap(**BUY, amount="$100", min_amount_out=offer.token_out.amount)
        finish(client.create_trigger(**BUY, amount="$50", every_seconds=10, times=2).trigger)
        assert dollars - held("USDC") == 200 * 10**6

        before, price = held("WBTC"), client.get_prices(chain="devnet", tokens=["WBTC"]).prices[0].price_usd
        stop = client.create_trigger(**SELL, amount="0.001", price_below=f"{float(price) * 1.01:.0f}")
        finish(stop.trigger)
        assert before - held("WBTC") == 10**5
        (holding,) = (each for each in client.get_portfolio().holdings if each.token.symbol == "WBTC")
        assert int(holding.token.amount_raw) == held("WBTC")
