import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
import typer.main

from swapgate.core.chains import Chain, Contracts
from swapgate.core.settings import DiscoverySettings, RouterSettings, Settings, SignerSettings
from swapgate_cli import commands
from swapgate_cli.app import COMMANDS, build_app
from swapgate_cli.main import main
from swapgate_cli.output import print_fields, print_table

DOCS = Path(__file__).parents[2] / "docs"


def test_the_table_has_each_command_of_each_module():
    modules = {path.stem for path in Path(commands.__file__).parent.glob("[a-z]*.py")}
    registered = {name: m for m in modules for name in typer.main.get_command(build_app([m])).commands}
    assert registered == COMMANDS


def test_a_command_imports_no_service_that_it_does_not_run():
    script = (
        "import sys; from swapgate_cli.app import build_app; build_app(['trade', 'market', 'services']);"
        "print(*{name.partition('.')[0] for name in sys.modules})"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert {name for name in loaded if name.startswith("swapgate")} == {"swapgate", "swapgate_cli"}
    assert not loaded & {"sqlalchemy", "eth_account", "aiohttp"}


@pytest.mark.parametrize(
    ("argument", "status", "text"),
    [
        ("--version", 0, f"swapgate {version('swapgate')}"),
        ("qoute", 2, "No such command"),
        ("quote", 2, "AMOUNT"),
    ],
)
def test_usage(monkeypatch, capsys, argument, status, text):
    monkeypatch.setattr("sys.argv", ["swapgate", argument])
    with pytest.raises(SystemExit) as raised:
        main()
    assert raised.value.code == status
    assert text in "".join(capsys.readouterr())


@pytest.mark.parametrize("dev_runs", [True, False])
def test_a_forgotten_home_points_to_a_running_dev_stack(monkeypatch, capsys, tmp_path, dev_runs):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("SWAPGATE_HOME", raising=False)
    monkeypatch.setattr("sys.argv", ["swapgate", "chains"])
    (tmp_path / ".swapgate-dev").mkdir()
    if dev_runs:
        (tmp_path / ".swapgate-dev/dev.json").touch()
    with pytest.raises(SystemExit):
        main()
    assert ("add --home ~/.swapgate-dev" in capsys.readouterr().err) == dev_runs


def test_strangers_text_is_neither_markup_nor_cut(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    address = "0x" + "ab" * 20
    print_table(("Name", "N", "Address"), [("[b]:x:\x1b[0m\n", 1, address), ("币安", 100, "")], right=["N"])
    print_fields([("Name", "[/]\u202e"), ("Empty", ""), ("Zero", 0)])
    assert capsys.readouterr().out.splitlines() == [
        "Name         N  Address",
        f"[b]:x:[0m    1  {address}",
        "币安       100",
        "Name  [/]",
        "Zero  0",
    ]


def test_the_docs_name_every_command_and_setting():
    def named(page):
        return set(re.findall(r"`([\w.-]+)[` ]", (DOCS / page).read_text(encoding="utf-8")))

    assert set(COMMANDS) - named("commands.md") == set()
    tables = {"discovery": DiscoverySettings, "router": RouterSettings, "signer": SignerSettings}
    keys = {f"{name}.{key}" for name, table in tables.items() for key in table.model_fields}
    keys |= {*Settings.model_fields, *Chain.model_fields, *Contracts.model_fields}
    keys -= {"home", "hedera"}  # derived from the file's place and from [chains]
    assert keys - {"chains", *tables} - named("configuration.md") == set()
