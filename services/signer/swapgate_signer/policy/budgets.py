"""The limits that hold over a rolling window. The ledger stores their keys, so none may change."""

from dataclasses import dataclass
from decimal import Decimal

from swapgate.core.addresses import Address
from swapgate.core.amounts import format_units
from swapgate_signer.clock import DAY, HOUR
from swapgate_signer.policy.file import Limits, Unpriced
from swapgate_signer.policy.model import ChainPolicy

USD_DECIMALS = 6

DAY_VOLUME = "day_usd"
DAY_LOSS = "day_loss_usd"
DAY_UNPRICED = "day_unpriced_usd"
DAY_GAS = "day_gas_usd"
TRADES = "trades_per_hour"
PAYEE = "payee_day_usd"
"""The one budget that all wallets share."""


@dataclass(frozen=True, slots=True)
class Budget:
    """A limit on what a wallet may be charged within a rolling window.

    `limit`, like every charge, is in units of 10 ** -decimals.
    """

    key: str
    limit: int
    unit: str
    decimals: int
    chain: str = ""

    @property
    def name(self) -> str:
        return policy_key(self.key)

    def display(self, units: int) -> str:
        return format_units(units, self.decimals)


def recovery_reserve(chain_id: int) -> str:
    return f"recovery_reserve:{chain_id}"


def day_sell(chain_id: int, token: Address) -> str:
    return f"day_sell:{chain_id}:{token}"


def resale(chain_id: int, token: Address) -> str:
    """Has no limit of its own: what a payload is charged here leaves the wallet's stock of bought tokens."""
    return f"resale:{chain_id}:{token}"


def deposit_nonce(chain_id: int, nonce: int) -> str:
    """Marks the nonce as taken. A day is enough: twins share a fill deadline, which is at most hours away."""
    return f"deposit_nonce:{chain_id}:{nonce}"


def policy_key(budget: str) -> str:
    return budget.partition(":")[0]


def window(budget: str) -> int:
    return HOUR if budget == TRADES else DAY


def wallet_budget(limits: Limits, key: str) -> Budget:
    if key == TRADES:
        return Budget(key, limits.trades_per_hour, "trades", 0)
    return Budget(key, _units(getattr(limits, key), USD_DECIMALS), "USD", USD_DECIMALS)


def reserve_budget(policy: ChainPolicy) -> Budget:
    chain, coin = policy.chain, policy.chain.native
    key = recovery_reserve(chain.chain_id)
    return Budget(key, policy.recovery_reserve, coin.symbol, coin.decimals, chain.name)


def sale_budget(policy: ChainPolicy, address: Address) -> Budget:
    source, token = policy.listings[address].source, policy.token(address)
    assert isinstance(source, Unpriced)
    key, limit = day_sell(policy.chain.chain_id, address), _units(source.day_sell, token.decimals)
    return Budget(key, limit, token.symbol, token.decimals, policy.chain.name)


def payee_budget(policy: ChainPolicy, name: str) -> Budget:
    return Budget(f"{PAYEE}:{name}", _units(policy.payees[name].day_usd, USD_DECIMALS), "USD", USD_DECIMALS)


def all_budgets(limits: Limits, policy: ChainPolicy | None) -> list[Budget]:
    found = [wallet_budget(limits, key) for key in (DAY_VOLUME, DAY_LOSS, DAY_UNPRICED, DAY_GAS, TRADES)]
    if policy:
        found.append(reserve_budget(policy))
        found += [sale_budget(policy, token) for token in policy.listings if policy.is_unpriced(token)]
    return found


def _units(amount: Decimal, decimals: int) -> int:
    numerator, denominator = amount.as_integer_ratio()
    return int(numerator * 10**decimals // denominator)
