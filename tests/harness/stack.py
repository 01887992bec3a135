"""Swapgate's services as real processes on a devnet.

with Stack(devnet, services=["signer"], limits={"trade_usd": 100}) as stack:
    with refused("SAFETY_SPENDING_LIMIT_EXCEEDED") as caught:
        stack.signer.SignTransaction(request)
    assert caught.facts["limit"] == "100"
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import grpc
import pytest
from google.rpc import error_details_pb2
from grpc_status import rpc_status

from swapgate.core.errors import Code
from swapgate.core.places import is_local
from swapgate.runtime.channels import open_blocking_channel
from swapgate.runtime.config import SETTINGS_FILE, load_settings
from swapgate.runtime.log_files import log_file
from swapgate.v1 import common_pb2
from swapgate.v1.discovery_pb2_grpc import DiscoveryServiceStub
from swapgate.v1.router_pb2_grpc import RouterServiceStub
from swapgate.v1.signer_admin_pb2_grpc import SignerAdminServiceStub
from swapgate.v1.signer_pb2_grpc import SignerServiceStub
from swapgate_cli import dev_home
from swapgate_cli.signer_link import Passphrase, as_owner
from swapgate_cli.supervisor import SERVICES, Supervisor
from swapgate_devnet.provider import put_behind

SWAPGATE = [sys.executable, "-P", "-m", "swapgate_cli"]


class OwnerStub(SignerAdminServiceStub):
    """Proves the passphrase in each call that takes a proof."""

    def __init__(self, channel, settings, passphrase=dev_home.PASSPHRASE):
        super().__init__(channel)
        plain, known = SignerAdminServiceStub(channel), Passphrase(settings, known=passphrase)
        for rpc in ("CheckOwner", "Approve", "Resume", "ReloadPolicy", "Withdraw", "Revoke"):
            setattr(self, rpc, partial(as_owner, plain, rpc, passphrase=known))


class Stack:
    """A home with the dev settings, policy and key, and the services that run in it.

    services  which to start; with none it is only a home
    limits    values for the policy's [limits]
    allow     more tokens for the policy: {Token: its fixed USD price, or a `price` table}
    chain     values for [chains.devnet] in swapgate.toml
    policy, settings
              any other edit: a dict, merged table by table (None removes a key), or a function that
              changes the file's dict
    rpc_url   what the services use in place of anvil, such as a FaultProxy's URL: one for all, or a
              dict by service. A list of URLs makes several endpoints.
    providers
              running stand-in providers, which become the chain's endpoints in this order
    key       whether the home has the wallet's key
    prepare   a function of the home, called before the services start

    `discovery`, `router`, `signer` and `admin` are blocking stubs, which raise grpc.RpcError.
    Nothing restarts a service but `start`.
    """

    _prepare = None  # for subclasses with an __init__ of their own

    def __init__(
        self,
        devnet,
        services=SERVICES,
        *,
        limits=None,
        allow=None,
        chain=None,
        policy=None,
        settings=None,
        rpc_url=None,
        providers=(),
        key=True,
        prepare=None,
    ):
        self.devnet = devnet
        self.wallet = devnet.wallet
        self._services = tuple(services)
        self._key = key
        self._prepare = prepare
        self._rpc_urls = rpc_url if isinstance(rpc_url, dict) else dict.fromkeys(SERVICES, rpc_url)
        self._channels = {}
        self._settings = dev_home.dev_settings(devnet)
        if providers:
            put_behind(self._settings["chains"]["devnet"], devnet, providers)
        _edit(self._settings, {"chains": {"devnet": chain or {}}})
        _edit(self._settings, settings)
        if not key:
            del self._settings["signer"]["passphrase_file"]
        self._policy = dev_home.dev_policy(devnet)
        for token, price in (allow or {}).items():
            source = price if isinstance(price, dict) else {"source": "fixed", "usd": price}
            self._policy["chains"]["devnet"]["tokens"] |= dev_home.allowed(token, source)
        _edit(self._policy, {"limits": limits or {}})
        _edit(self._policy, policy)

    def __enter__(self):
        with ExitStack() as cleanup:
            # pytest's own folders are too long for a Unix socket's path.
            self.home = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="sg-")))
            dev_home.write_table(self.home / SETTINGS_FILE, self._settings)
            self.edit_policy(None)
            if self._key:
                dev_home.write_key(self.home)
            if self._prepare:
                self._prepare(self.home)
            self.settings = load_settings(self.home, {})
            for url in (self.settings.router.across_api_url, self.settings.router.open_intents_url):
                assert is_local(urlsplit(url.get_secret_value()).netloc), "a bridge's URL is not on loopback"
            self._supervisor = cleanup.enter_context(Supervisor(self.settings, self._environment))
            cleanup.callback(lambda: [channel.close() for channel in self._channels.values()])
            cleanup.callback(lambda: self.kill(*self.pids))
            self.start(*self._services)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, kind, *exception):
        if kind:
            for name in self._services:
                print(f"--- {name}\n{self.log(name)[-4000:]}")
        self._cleanup.close()

    @property
    def discovery(self):
        return DiscoveryServiceStub(self.channel("discovery"))

    @property
    def router(self):
        return RouterServiceStub(self.channel("router"))

    @property
    def signer(self):
        return SignerServiceStub(self.channel("signer"))

    @property
    def admin(self):
        return OwnerStub(self.channel("admin"), self.settings)

    @property
    def stranger(self):
        """The admin socket, as anyone reaches it who lacks the passphrase."""
        return SignerAdminServiceStub(self.channel("admin"))

    @property
    def pids(self):
        return self._supervisor.pids

    def address(self, name):
        if name == "admin":
            return self.settings.address(self.settings.signer.admin_listen)
        return self._supervisor.address(name)

    def channel(self, name):
        if name not in self._channels:
            to = self.address(name) if name == "admin" else self._supervisor.endpoint(name)
            self._channels[name] = open_blocking_channel(to)
        return self._channels[name]

    def start(self, *names):
        """Return once they serve, and this stack's stubs reach them."""
        self._supervisor.start(*names)
        for name in (*names, *(["admin"] if "signer" in names else [])):
            grpc.channel_ready_future(self.channel(name)).result(60)

    def kill(self, *names):
        """SIGKILL."""
        for name in names:
            self._supervisor.kill(name)

    def stop(self, *names):
        """SIGTERM, and wait for the end."""
        self._supervisor.stop(*names)

    def restart(self, *names):
        self.kill(*names)
        self.start(*names)

    def log(self, name):
        files = reversed(log_file(self.settings, name).paths)
        return "".join(path.read_text(encoding="utf-8") for path in files if path.exists())

    def edit_policy(self, edit):
        """Write the policy with this edit. It comes into force at the first start, or by ReloadPolicy."""
        _edit(self._policy, edit)
        dev_home.write_table(self.home / "policy.toml", self._policy)

    def cli(self, *arguments, **options):
        """Run `swapgate ARGUMENTS` on this home."""
        return run_cli(*arguments, env={"SWAPGATE_HOME": str(self.home)}, **options)

    def _environment(self, name):
        # No test needs a public authority, and to read their certificates takes a twentieth of a start.
        environment = dev_home.dev_environment() | {"SSL_CERT_FILE": os.devnull}
        if urls := self._rpc_urls.get(name):
            environment["SWAPGATE_CHAINS__DEVNET__RPC_URLS"] = (
                urls if isinstance(urls, str) else ",".join(urls)
            )
        return environment


def run_cli(*arguments, input="", env=None, timeout=120):
    """The finished `swapgate` process, with text in `stdout` and `stderr`. It has no terminal."""
    done = subprocess.run(
        [*SWAPGATE, *map(str, arguments)],
        input=input,
        env=dev_home.dev_environment() | (env or {}),
        capture_output=True,
        encoding="utf-8",
        timeout=timeout,
        start_new_session=True,
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


@contextmanager
def refused(code):
    """Expect the catalogue's error. What it yields then has `message`, `facts` and `detail`."""
    caught = SimpleNamespace()
    with pytest.raises(grpc.RpcError) as raised:
        yield caught
    error = raised.value
    assert error.details().startswith(f"{code}: "), error.details()
    assert error.code().name == Code[code].status
    info, caught.detail = error_details_pb2.ErrorInfo(), common_pb2.ErrorDetail()
    for packed in rpc_status.from_call(error).details:
        assert packed.Unpack(info if packed.Is(info.DESCRIPTOR) else caught.detail)
    assert info.reason == code
    caught.message, caught.facts = error.details(), dict(info.metadata)


def wait_for(condition, what="the condition", timeout=60):
    """Return the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        time.sleep(0.02)
    return value


def _edit(table, edit):
    if callable(edit):
        edit(table)
        return
    for key, value in (edit or {}).items():
        key = next((own for own in table if own.lower() == key.lower()), key)  # an address in any case
        if value is None:
            table.pop(key, None)
        elif isinstance(value, dict) and isinstance(table.get(key), dict) and "source" not in value:
            _edit(table[key], value)
        else:
            table[key] = value
