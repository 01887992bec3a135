"""`swapgate keys`. It works on the key files, with or without a running signer."""

from pathlib import Path
from typing import Annotated, Any

import typer

from swapgate.core.addresses import Address, checksummed
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.settings import Settings
from swapgate.runtime.config import find_home, load_settings
from swapgate.runtime.files import config_error
from swapgate_cli import key_formats
from swapgate_cli.confirming import confirm_with_first_key, read_new_passphrase
from swapgate_cli.key_editor import KeyEditor, read_key
from swapgate_cli.key_files import read_private_key, write_backup
from swapgate_cli.linking import find_link
from swapgate_cli.options import AsJson, Home, PassphraseFile
from swapgate_cli.output import print_json, print_table, say
from swapgate_signer.keys.hardening import forbid_core_dumps
from swapgate_signer.keys.passphrase import (
    PASSPHRASE_SETTING,
    read_passphrase,
    read_secret,
)
from swapgate_signer.keys.wallet import HederaAccount, KeyType

Name = Annotated[str, typer.Argument(metavar="[NAME]", help="The wallet's name.")]
OnlyName = Annotated[str, typer.Argument(metavar="[NAME]", help="Default: the only key.")]
PasswordFile = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Holds the keystore's own password. Default: a prompt, or a line."),
]

AccountId = Annotated[
    str, typer.Option("--account", metavar="ID", help="Its Hedera account, such as 0.0.1234.")
]
Network = Annotated[
    str,
    typer.Option("--chain", metavar="NETWORK", help="The account's network. Default: the only Hedera one."),
]
AccountAddress = Annotated[
    str,
    typer.Option(
        "--address", metavar="ADDRESS", help="The account's EVM address. With it, no mirror node is asked."
    ),
]

Accounts = dict[str, HederaAccount]


def create(
    name: Name = "main", passphrase_file: PassphraseFile = None, home: Home = None, as_json: AsJson = False
) -> None:
    """Make a new key."""
    keystore = _keystore(home, name)
    passphrase = _passphrase(home, passphrase_file, is_first=not keystore.addresses())
    address = keystore.create(name, passphrase)
    _confirm_if_first(home, keystore, passphrase)
    _added(name, address, as_json)


def import_key(
    name: Name = "main",
    file: Annotated[
        Path | None,
        typer.Option("--file", metavar="FILE", help="An Ethereum keystore, PEM, or hex. Default: a prompt."),
    ] = None,
    key_type: Annotated[
        KeyType | None,
        typer.Option("--type", case_sensitive=False, help="What 64 hex digits are. Required with --account."),
    ] = None,
    account: AccountId = "",
    chain: Network = "",
    address: AccountAddress = "",
    password_file: PasswordFile = None,
    passphrase_file: PassphraseFile = None,
    home: Home = None,
    as_json: AsJson = False,
) -> None:
    """Add a key that you have. Piped input gives the key or the keystore's password, then the passphrase."""
    keystore = _keystore(home, name, file, account, chain, address, password_file, passphrase_file)
    secret, for_hedera = read_private_key(file, password_file), bool(account or chain or address)
    key_type = secret.typed(key_type or (None if for_hedera or secret.type else KeyType.ECDSA))
    public_key, accounts = read_key(secret.content, key_type).public_key, {}
    if for_hedera or key_type is KeyType.ED25519:
        accounts = dict([find_link(load_settings(home), chain, public_key, account, address)])
    passphrase = _passphrase(home, passphrase_file, is_first=not keystore.addresses())
    added = keystore.add(name, secret.content, passphrase, key_type=key_type, accounts=accounts)
    _confirm_if_first(home, keystore, passphrase)
    _added(name, added, as_json, key_type, accounts)


def link(
    name: OnlyName = "",
    account: AccountId = "",
    chain: Network = "",
    address: AccountAddress = "",
    passphrase_file: PassphraseFile = None,
    home: Home = None,
    as_json: AsJson = False,
) -> None:
    """Give a key its Hedera account. Without --account, that is the one whose alias is the key's address."""
    keystore = _keystore(home, name, account, chain, address, passphrase_file)
    name, passphrase = _named(keystore, name), _passphrase(home, passphrase_file)
    key = read_key(keystore.secret(name, passphrase), keystore.files()[name].type)
    network, found = find_link(load_settings(home), chain, key.public_key, account, address)
    keystore.link(name, network, found, passphrase)
    if as_json:
        print_json({"name": name, "hedera_accounts": _accounts({network: found})})
    else:
        _say_accounts(name, {network: found})
        say("A running signer takes it up when it next starts.")


def export(
    file: Annotated[Path, typer.Option("--file", metavar="FILE", help="The keystore to write.")],
    name: OnlyName = "",
    password_file: PasswordFile = None,
    passphrase_file: PassphraseFile = None,
    home: Home = None,
) -> None:
    """Write a key, encrypted: ECDSA as an Ethereum keystore, ED25519 as PEM.

    Piped input gives the passphrase, then the file's password.
    """
    keystore = _keystore(home, name, password_file, passphrase_file)
    name = _named(keystore, name)
    if file.exists():
        raise config_error(file, "exists. Name a new file.")
    secret, stored = keystore.secret(name, _passphrase(home, passphrase_file)), keystore.files()[name]
    password = read_secret("keystore password", password_file, confirm=True)
    write_backup(file, secret, stored.type, password)
    say(f"Wrote {file}. Keep it, and its password, away from this machine.")
    for network, account in stored.accounts.items():
        say(f"The file does not name its account on {network}, which is {account.id}. Note that beside it.")


def list_keys(home: Home = None, as_json: AsJson = False) -> None:
    """Show each key's name, address and Hedera accounts."""
    files = _keystore(home).files()
    keys = [_shown(name, file.address, file.type, file.accounts) for name, file in files.items()]
    if as_json:
        print_json({"wallets": keys})
    elif any(file.accounts for file in files.values()):
        rows = (
            (
                k["name"],
                file.type,
                k["address"],
                ", ".join(f"{a.id} on {n}" for n, a in file.accounts.items()),
            )
            for k, file in zip(keys, files.values(), strict=True)
        )
        print_table(("Name", "Type", "Address", "Hedera"), rows)
    elif keys:
        print_table(("Name", "Address"), ((key["name"], key["address"]) for key in keys))
    else:
        say("There is no key. Make one with `swapgate keys create`.")


def passphrase(
    passphrase_file: PassphraseFile = None,
    new_passphrase_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Holds the new one.")
    ] = None,
    home: Home = None,
) -> None:
    """Change the passphrase of all keys. Piped input gives the old one, then the new."""
    keystore = _keystore(home, passphrase_file, new_passphrase_file)
    if not keystore.addresses():
        raise SwapgateError(Code.INVALID_ARGUMENT, "There is no key. Make one with `swapgate keys create`.")
    old = _passphrase(home, passphrase_file)
    keystore.change_passphrase(old, read_secret("new passphrase", new_passphrase_file, confirm=True))
    say("The passphrase is changed. A running signer knows the old one until you stop it and start it again.")
    if (settings := _settings(home)) and settings.signer.passphrase_file:
        say(f"Before the signer next starts, put the new one in the file that {PASSPHRASE_SETTING} names.")


def _confirm_if_first(home: Path | None, keystore: KeyEditor, passphrase: str) -> None:
    if len(keystore.addresses()) == 1:
        confirm_with_first_key(_settings(home), keystore, passphrase)


def _named(keystore: KeyEditor, name: str) -> str:
    names = list(keystore.addresses())
    if not name and len(names) != 1:
        raise SwapgateError(Code.INVALID_ARGUMENT, f"Name the key. Keys: {', '.join(names) or 'none'}.")
    return name.strip().lower() or names[0]


def _keystore(home: Path | None, *arguments: object) -> KeyEditor:
    forbid_core_dumps()
    if any(key_formats.looks_like_key(str(argument)) for argument in arguments):
        message = (
            "An argument looks like a private key. Other users and your shell's history see arguments, "
            "so treat that key as known. `swapgate keys import` asks for a key, or reads it from --file."
        )
        raise SwapgateError(Code.INVALID_ARGUMENT, message)
    return KeyEditor(find_home(home))


def _passphrase(home: Path | None, file: Path | None, is_first: bool = False) -> str:
    return (read_new_passphrase if is_first else read_passphrase)(_settings(home), file)


def _settings(home: Path | None) -> Settings | None:
    """Broken settings must not stand between the owner and the keys."""
    try:
        return load_settings(home)
    except SwapgateError:
        return None


def _shown(name: str, address: Address, key_type: KeyType, accounts: Accounts) -> dict[str, Any]:
    """An ED25519 key has no address on EVM chains, where funds sent to its account's would be lost."""
    shown: dict[str, Any] = {
        "name": name,
        "address": checksummed(address) if key_type is KeyType.ECDSA else "",
    }
    return shown | ({"type": key_type, "hedera_accounts": _accounts(accounts)} if accounts else {})


def _accounts(accounts: Accounts) -> list[dict[str, str]]:
    return [
        {"network": network, "account_id": account.id, "address": checksummed(account.address)}
        for network, account in accounts.items()
    ]


def _say_accounts(name: str, accounts: Accounts) -> None:
    for network, account in accounts.items():
        say(f"On {network}, {name} is {account.id}, which contracts call {checksummed(account.address)}.")


def _added(
    name: str,
    address: Address,
    as_json: bool,
    key_type: KeyType = KeyType.ECDSA,
    accounts: Accounts | None = None,
) -> None:
    name = name.strip().lower()
    if as_json:
        print_json(_shown(name, address, key_type, accounts or {}))
        return
    if key_type is KeyType.ECDSA:
        say(f"The wallet {name} has the address {checksummed(address)}.")
    _say_accounts(name, accounts or {})
    say(f"Back it up before you fund it: swapgate keys export {name} --file FILE")
    say("A running signer takes it up when it next starts.")


def register(app: typer.Typer) -> None:
    group = typer.Typer(
        help="Make, import, link, export and list keys.", no_args_is_help=True, rich_markup_mode=None
    )
    group.command()(create)
    group.command("import")(import_key)
    group.command()(link)
    group.command()(export)
    group.command("list")(list_keys)
    group.command()(passphrase)
    app.add_typer(group, name="keys")
