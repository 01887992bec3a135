"""deploy/compose, as `docker-compose config` renders it."""

import json
import os
import re
import shutil
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import pytest

from swapgate.core.settings import Settings
from swapgate_cli.ports import reserved_address
from tests.deploy.box import (
    ADMIN_SOCKET,
    DEPLOY,
    HOME,
    PASSPHRASE,
    Box,
    assert_console_serves,
    assert_trades,
    chain_text,
    fund,
    put,
    scratch,
    tool,
)
from tests.deploy.image import ENTRYPOINT, ENV, STAGE, image_root
from tests.harness.commands import invoke

SERVICES = ("signer", "discovery", "router")
PROCESSES = (*SERVICES, "console")


def render(folder):
    command = ("docker-compose", "--file", folder / "compose.yaml", "--profile", "agent")
    return json.loads(tool(*command, "config", "--format", "json"))


@pytest.fixture(scope="module")
def services():
    return render(DEPLOY / "compose")["services"]


def test_every_container_is_confined_and_has_a_user_of_its_own(services):
    users = {service["user"].partition(":")[0] for service in services.values()}
    assert len(users - {"0"}) == 5
    assert STAGE["USER"] == services["agent"]["user"]
    for service in services.values():
        assert service["read_only"] and service["cap_drop"] == ["ALL"]
        assert service["security_opt"] == ["no-new-privileges:true"]
        assert not {"ports", "privileged", "pid", "ipc", "volumes_from"} & set(service)
    assert [name for name, service in services.items() if "agent" in service.get("networks", ())] == ["agent"]
    assert [name for name, service in services.items() if "network_mode" in service] == ["console"]
    assert not any("console" in service.get("depends_on", ()) for service in services.values())


def test_only_sockets_are_shared_and_only_their_owner_writes_there(services):
    def mounts(name):
        return {Path(each["source"]).name: each.get("read_only", False) for each in services[name]["volumes"]}

    assert mounts("agent") == {"discovery-socket": True, "router-socket": True}
    assert mounts("console") == mounts("agent") | {
        "swapgate.toml": True,
        "console": False,
        "admin-socket": True,
    }
    for name in SERVICES:
        others = {"discovery-socket": True, "signer-socket": True} if name == "router" else {}
        others |= {"trails": False} if name == "router" else {}
        others |= {"admin-socket": False} if name == "signer" else {}
        assert mounts(name) == {"swapgate.toml": True, name: False, f"{name}-socket": False} | others
    assert [name for name, service in services.items() if "secrets" in service] == ["signer"]


def test_the_router_stops_first_and_each_has_time_to_drain(services):
    assert set(services["router"]["depends_on"]) == {"signer", "discovery"}
    for name in SERVICES:
        minutes, seconds = re.fullmatch(r"(?:(\d+)m)?(\d+)s", services[name]["stop_grace_period"]).groups(0)
        assert 60 * int(minutes) + int(seconds) > Settings.model_fields["drain_seconds"].default


def _box(project, name, folder, devnet):
    service, root = project["services"][name], image_root(folder / f"root-{name}", devnet)
    mounts = {}
    for each in service["volumes"]:
        source = Path(each["source"])
        if each["type"] == "volume" and not (source := folder / "volumes" / source).exists():
            like = (root / each["target"][1:]).stat()
            put(source, None, like.st_mode, like.st_uid, like.st_gid)
        mounts[each["target"]] = (source, not each.get("read_only"))
    for each in service.get("secrets", ()):
        mounts[each["target"]] = (project["secrets"][each["source"]]["file"], False)
    for each in service["tmpfs"]:
        mounts[each.partition(":")[0]] = (put(folder / f"tmp-{name}", mode=0o1777), True)
    uid, gid = map(int, service["user"].split(":"))
    return Box(root, uid, gid, [*map(int, service["group_add"])], ENV | service["environment"], mounts)


def _back_up(folder):
    """Of a home that is put together from the volumes, as docs/deployment.md says."""
    for name in ("signer", "router"):
        shutil.copytree(folder / "volumes" / name, folder / "copy" / name)
    shutil.copy(folder / "swapgate.toml", folder / "copy")
    with patch.dict(os.environ, SWAPGATE_SIGNER__POLICY_FILE="signer/policy.toml"):
        invoke(folder / "copy", "backup", folder / "backup", "--passphrase-file", folder / "passphrase")
    return folder / "backup"


@pytest.mark.long
def test_it_starts_from_its_own_files_and_the_agent_trades(devnet):
    with scratch() as folder, ExitStack() as running:
        shutil.copy(DEPLOY / "compose/compose.yaml", folder)
        console = f'[console]\nlisten = "{running.enter_context(reserved_address())}"\n'
        put(folder / "swapgate.toml", chain_text(devnet) + console, 0o640, gid=10010)
        put(folder / "passphrase", PASSPHRASE + "\n", 0o400, uid=10003)
        project = render(folder)
        boxes = {name: _box(project, name, folder, devnet) for name in (*PROCESSES, "agent")}
        wallet = fund(devnet, boxes["signer"].run(*ENTRYPOINT, "init"))
        started = {
            name: running.enter_context(
                boxes[name].started(*ENTRYPOINT, *project["services"][name]["command"])
            )
            for name in PROCESSES
        }
        for name, process in started.items():
            process.listens()
            assert boxes[name].probe(*project["services"][name]["healthcheck"]["test"][1:]) == "SERVING\n"

        backup = _back_up(folder)
        assert_trades(boxes["agent"], devnet, wallet)
        idle_routers = put(folder / "other" / f"{wallet}.trail", "").parent
        options = ["--state", folder / "volumes/trails", "--state", idle_routers]
        options += ["--passphrase-file", folder / "passphrase"]
        restored = json.loads(invoke(folder / "restored", "restore", backup, *options, "--json"))
        assert "will not trade again: 1" in restored["pause_reason"] and not restored["held"]
        assert_console_serves(boxes["console"])

        shared = {"/run/swapgate-signer/signer.sock", f"{HOME}/swapgate.toml"}
        own = (f"{HOME}/signer/{name}" for name in ("keys/main.json", "policy.toml", "ledger.db"))
        paths = {*shared, *own, ADMIN_SOCKET, "/run/secrets/passphrase"}
        assert boxes["signer"].opens(paths) == paths
        assert boxes["router"].opens(paths) == shared
        paths.add(secret := f"{HOME}/console/secret")
        assert boxes["console"].opens(paths) == {ADMIN_SOCKET, secret, f"{HOME}/swapgate.toml"}
        assert boxes["agent"].opens(paths) == set()
