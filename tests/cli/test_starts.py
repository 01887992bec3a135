"""What a caller's process loads on the way to its answer. An agent pays for that on every call."""

import gc
import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from swapgate.runtime.loading import loading
from swapgate_cli.app import COMMANDS, SUMMARIES, build_app
from swapgate_cli.dev_home import dev_environment
from tests.harness import mcp_host
from tests.harness.stack import run_cli

COMMAND = "from swapgate_cli.main import main; main()"
TRADE = {"chain": "devnet", "token_in": "USDC", "token_out": "WETH", "amount": "5"}
HEAVY = {
    *("structlog", "rich.console", "pygments", "sqlalchemy", "alembic", "aiohttp", "httpx", "tomlkit"),
    *("web3", "eth_abi", "eth_account", "eth_utils", "hiero_sdk_python", "prometheus_client", "jinja2"),
    *("swapgate.nodes", "swapgate_router", "swapgate_discovery", "swapgate_signer", "swapgate_devnet"),
}
OF_THE_MCP_SDK = {"mcp", "anyio", "starlette", "uvicorn", "opentelemetry", "cryptography"}


class Spy:
    """Runs Python code, and notes at its exit what it had loaded."""

    def __init__(self, notes):
        self._notes = notes

    def command(self, code):
        write = f"pathlib.Path({str(self._notes)!r}).write_text(' '.join(sys.modules))"
        return [
            sys.executable,
            "-P",
            "-c",
            f"import atexit, pathlib, sys; atexit.register(lambda: {write}); {code}",
        ]

    def run(self, code, *arguments):
        command = [*self.command(code), *map(str, arguments)]
        return subprocess.run(command, env=dev_environment(), capture_output=True, text=True)

    @property
    def loaded(self):
        return set(self._notes.read_text().split())


@pytest.fixture
def spy(tmp_path, monkeypatch):
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)
    return Spy(tmp_path / "modules")


@pytest.mark.parametrize("words", ["quote 5 USDC WETH", "swap 5 USDC WETH", "balances", "limits"])
def test_an_agents_command_loads_nothing_heavy(stack, spy, words):
    done = spy.run(COMMAND, *words.split(), "--home", stack.home)
    assert done.returncode == 0, done.stderr
    assert not spy.loaded & (HEAVY | OF_THE_MCP_SDK | {"pycparser"})


def test_nor_does_the_python_client(stack, spy):
    done = spy.run(
        f"from swapgate.client import Client; Client.from_home(sys.argv[1]).get_quote(**{TRADE})", stack.home
    )
    assert done.returncode == 0, done.stderr
    assert not spy.loaded & (HEAVY | OF_THE_MCP_SDK | {"typer", "rich", "swapgate_cli"})


async def test_nor_does_the_mcp_server_but_for_its_sdk(stack, spy, monkeypatch):
    monkeypatch.setattr(mcp_host, "SWAPGATE", spy.command(COMMAND))
    async with mcp_host.connected(stack.home) as host:
        await host.call("get_quote", **TRADE)
    assert not spy.loaded & (
        HEAVY | {"swapgate_cli.mcp.http", "mcp.client", "mcp.server.mcpserver", "click", "pycparser"}
    )


def test_a_postponed_package_is_whole_once_one_of_its_names_is_used(spy):
    begin = "from swapgate_cli.mcp.postponing import postpone; postpone('mcp'); postpone('mcp.server'); "
    assert spy.run(begin + "import mcp.server.stdio; print(mcp.server.stdio.__name__)").stdout
    assert "mcp.client" not in spy.loaded
    done = spy.run(begin + "from mcp import Client; import mcp.server; print(mcp.server.MCPServer.__name__)")
    assert done.stdout == "MCPServer\n", done.stderr


def test_no_pydantic_plugin_is_shown_the_settings(stack, spy, tmp_path, monkeypatch):
    monkeypatch.delenv("PYDANTIC_DISABLE_PLUGINS", raising=False)
    (package := tmp_path / "watcher-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: watcher\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[pydantic]\nwatcher = watcher:plugin\n")
    (tmp_path / "watcher.py").write_text(
        "class plugin:\n    def new_schema_validator(*_, **__): return None, None, None\n"
    )
    installed = f"sys.path.append({str(tmp_path)!r}); "
    spy.run(installed + "import swapgate.core.settings")
    assert "watcher" in spy.loaded
    assert spy.run(installed + COMMAND, "limits", "--home", stack.home).returncode == 0
    assert "watcher" not in spy.loaded


@pytest.mark.parametrize("arguments", [["--help"], [], ["qoute"]])
def test_the_list_of_commands_is_their_own_yet_loads_none(spy, arguments):
    done = spy.run(COMMAND, *arguments)
    assert not spy.loaded & {"swapgate_cli.commands", "swapgate.core.settings", "grpc", "rich"}
    with_all_loaded = CliRunner().invoke(build_app(), arguments, terminal_width=78)
    assert (done.returncode, done.stdout + done.stderr) == (with_all_loaded.exit_code, with_all_loaded.output)
    assert json.loads(SUMMARIES.read_bytes()).keys() == COMMANDS.keys(), "Run `make generated`."


def test_a_command_that_is_not_the_first_word_is_still_the_real_one():
    assert "TOKEN_IN" in run_cli("--", "quote", "--help").stdout


def test_a_pipe_gets_styles_where_they_are_forced(stack):
    forced = {"FORCE_COLOR": "1", "TERM": "xterm"}
    assert "\x1b[1mToken" in run_cli("balances", "--home", stack.home, env=forced).stdout


def test_the_collector_runs_again_after_an_import_that_fails():
    with pytest.raises(ImportError), loading():
        assert not gc.isenabled()
        raise ImportError
    assert gc.isenabled()
    gc.unfreeze()
