"""What the owner confirms: the policy, the chains' settings that the signer uses, and the keys' names."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, SecretStr

from swapgate.core.addresses import Address
from swapgate.core.chains import Chain
from swapgate.core.hedera_chains import HederaChain, companion_contracts
from swapgate.core.settings import Settings, builtin_chains
from swapgate.core.text import printable
from swapgate.runtime.config import SETTINGS_FILE
from swapgate.runtime.files import config_error, parse_toml, read_text, validate
from swapgate_signer.policy.file import Limits, parse_policy
from swapgate_signer.policy.model import Policy, build_policy, file_digest, load_policy, policy_path

# A chain's keys that only the router and discovery read. Any other, a new one too, needs confirming.
_NOT_THE_SIGNERS = {
    *("token_lists", "hooks", "daily_request_budget", "survey_seconds", "poll_seconds", "v4_start_block"),
    *("private_rpc_url", "private_fallback", "bump_after_seconds", "trading_api_url", "order_service_url"),
    *("trading_api_order_type", "saucerswap_api_url", "saucerswap_api_key", "pools_cache_seconds"),
    *("ws_urls", "v4_tiers", "v4_pools"),
}
_NO_LIMITS = Limits.model_validate({key: 0 for key in Limits.model_fields if key.endswith(("_usd", "_hour"))})


class ConfirmedFiles(BaseModel, frozen=True):
    """The policy and the settings that the owner confirmed. It is stored, so a new field needs a default.

    `chains` has tables like those of swapgate.toml, with the variables laid over them. `wallets` ties each
    name to its key, so that renaming a key's file cannot give it another's limits.
    """

    version: Literal[1] = 1
    policy: str
    policy_sha256: str
    chains: dict[str, dict[str, Any]]
    wallets: dict[str, Address]

    @property
    def settings_sha256(self) -> str:
        return settings_sha256(self.chains)


@dataclass(frozen=True, slots=True)
class InForce:
    """What a signer obeys. With no `files` the owner has confirmed nothing, and nothing is allowed."""

    policy_id: str | None
    files: ConfirmedFiles | None
    settings: Settings
    policy: Policy


def signer_tables(settings: Settings) -> dict[str, dict[str, Any]]:
    """What the owner has set. A built-in chain's other facts are the release's, and follow an upgrade."""
    tables = {}
    for name, chain in settings.all_chains.items():
        own, is_hedera = _plain(chain), isinstance(chain, HederaChain)
        if name in builtin_chains():
            given = {} if is_hedera else {"rpc_urls": "http://unset.invalid"}
            usual = Settings.model_validate({"home": settings.home, "chains": {name: given}}).all_chains[name]
            own = _differing(own, _plain(usual))
        elif is_hedera:
            own["extends"] = "hedera"
        elif own["open_intents"] is None:
            del own["open_intents"]  # a confirmation may be older than the key
        tables[name] = own
    return tables


def _plain(chain: Chain | HederaChain) -> dict[str, Any]:
    values = chain.model_dump(exclude={"name", *_NOT_THE_SIGNERS})
    if isinstance(chain, HederaChain):
        # These follow from the factory, so a release that learns of one leaves a confirmation standing.
        implied = companion_contracts(chain.contracts.factory).items()
        values["contracts"] = dict(each for each in values["contracts"].items() if each not in implied)
    return dict(json.loads(json.dumps(values, default=_text)))


def _text(value: object) -> str:
    return value.get_secret_value() if isinstance(value, SecretStr) else str(value)


def _differing(own: Mapping[str, Any], usual: Mapping[str, Any]) -> dict[str, Any]:
    """`contracts` is the one table that the settings lay over the built-in one key by key."""
    return {
        key: _differing(value, usual[key]) if key == "contracts" else value
        for key, value in own.items()
        if key not in usual or value != usual[key]
    }


def settings_sha256(chains: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(chains, sort_keys=True).encode()).hexdigest()


def read_files(settings: Settings, wallets: Mapping[str, Address]) -> ConfirmedFiles:
    """The home's files as they stand. Raises INVALID_CONFIG unless they make a policy."""
    path, sha256 = policy_path(settings), load_policy(settings, wallets).sha256
    files = ConfirmedFiles(
        policy=read_text(path), policy_sha256=sha256, chains=signer_tables(settings), wallets=dict(wallets)
    )
    if file_digest(path) != sha256:
        raise config_error(path, "changed while it was read. Try again.")
    in_force(None, files, settings)
    return files


def in_force(policy_id: str | None, files: ConfirmedFiles | None, own: Settings) -> InForce:
    if files is None:
        return InForce(policy_id, None, own, Policy(_NO_LIMITS, {}, {}))
    path = policy_path(own)
    settings = validate(Settings, {"home": own.home, "chains": files.chains}, SETTINGS_FILE)
    try:
        policy = build_policy(parse_policy(files.policy, path), settings, files.wallets)
    except ValueError as error:
        raise config_error(path, f"{error}.") from None
    return InForce(policy_id, files, settings, replace(policy, sha256=files.policy_sha256))


def changes(old: ConfirmedFiles | None, new: ConfirmedFiles) -> list[str]:
    """A line for each key that differs. A comment or a layout is no change, and no URL is shown whole."""
    before, after = dict(_values(old)) if old else {}, dict(_values(new))
    lines = []
    for key in {**before, **after}:
        if key not in after:
            lines.append(f"- {key} = {_shown(key, before[key])}")
        elif key not in before:
            lines.append(f"+ {key} = {_shown(key, after[key])}")
        elif before[key] != after[key]:
            lines.append(f"~ {key} = {_shown(key, after[key])} (was {_shown(key, before[key])})")
    return lines


def changes_sha256(lines: list[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()


def _values(files: ConfirmedFiles) -> Iterator[tuple[str, str]]:
    policy = parse_toml(files.policy, Path("policy.toml"))
    yield from _flat("policy.toml: ", policy)
    yield from _flat(f"{SETTINGS_FILE}: chains.", files.chains)
    if policy.get("wallets"):
        yield from _flat("key ", files.wallets)


def _flat(prefix: str, table: Mapping[Any, Any]) -> Iterator[tuple[str, str]]:
    """An item of a list has a line of its own, so that nothing can hide at the end of a long one."""
    for key, value in table.items():
        name = prefix + json.dumps(key)[1:-1].replace(".", r"\.")
        if isinstance(value, list):
            value = {str(number): item for number, item in enumerate(value, 1)}
        if isinstance(value, Mapping) and value:
            yield from _flat(f"{name}.", value)
        else:
            yield name, str(value) if isinstance(value, Decimal) else json.dumps(value, default=str)


def _shown(key: str, value: str) -> str:
    if "_urls" not in key or value == "{}":
        return printable(value, 10_000)
    hosts = (urlsplit(url.strip()).hostname for url in json.loads(value).replace(",", " ").split())
    return f"a URL at {printable(', '.join(map(str, hosts)), 10_000)}"
