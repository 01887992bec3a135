"""Start `swapgate dev`, then run: python rebalance.py

Each run moves up to $1,000 towards half WETH and half USDC, and renews a stop-loss 10% under the price.
"""

import os
from decimal import Decimal

from swapgate.client import Client

CHAIN, AGENT = "devnet", "example-rebalancer"
LEAST_USD, MOST_USD = 10, 1000

with Client.from_home(os.environ.get("SWAPGATE_HOME", "~/.swapgate-dev"), agent=AGENT) as client:
    balances = client.get_balances(chain=CHAIN, tokens=["WETH", "USDC"])
    if balances.total_is_partial:
        raise SystemExit(f"Nothing was traded. {' '.join(balances.warnings)}")
    worth = {row.token.symbol: Decimal(row.value_usd) for row in balances.balances}
    excess = (worth.get("WETH", 0) - worth.get("USDC", 0)) / 2
    if abs(excess) >= LEAST_USD:
        sold, bought = ("WETH", "USDC") if excess > 0 else ("USDC", "WETH")
        dollars = f"${min(abs(excess), MOST_USD):.2f}"
        swap = client.execute_swap(chain=CHAIN, token_in=sold, token_out=bought, amount=dollars)
        print(f"Sold {swap.token_in.amount} {sold} for {swap.token_out.amount} {bought}")

    # The router holds the stop-loss, so it works while this program is not running.
    (price,) = client.get_prices(chain=CHAIN, tokens=["WETH"]).prices
    floor = f"{Decimal(price.price_usd) * Decimal('0.9'):.2f}"
    stop = client.create_trigger(
        chain=CHAIN, token_in="WETH", token_out="USDC", amount=f"${MOST_USD}", price_below=floor
    ).trigger
    for trigger in list(client.iter_triggers()):
        if trigger.agent == AGENT and trigger.trigger_id != stop.trigger_id:
            client.cancel_trigger(trigger_id=trigger.trigger_id)
    print(f"WETH will be sold at ${floor} or less")
