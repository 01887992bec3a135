"""Where the services are, and who calls them."""

from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from swapgate.client.errors import InvalidArgumentError
from swapgate.core.errors import Code
from swapgate.core.paths import expanded
from swapgate.core.request_ids import PROGRAM_KEY
from swapgate.core.settings import Settings
from swapgate.runtime.channels import Endpoint, client_endpoint
from swapgate.runtime.config import load_settings
from swapgate.v1.discovery_pb2_grpc import DiscoveryServiceStub
from swapgate.v1.router_pb2_grpc import RouterServiceStub

RETRY_SECONDS = 15
STUBS: dict[str, Any] = {"router": RouterServiceStub, "discovery": DiscoveryServiceStub}


class BaseClient(ABC):
    """The addresses and the identity that both kinds of client call with."""

    _program = "python"

    def __init__(
        self,
        router: str | Endpoint,
        discovery: str | Endpoint,
        *,
        token: str = "",
        ca_file: Path | str | None = None,
        agent: str = "",
        retry_seconds: float = RETRY_SECONDS,
    ) -> None:
        """Each address is `host:port` or `unix:/path`, or several with commas. Nothing connects yet.

        `token` is the bearer token, and with `ca_file` the connections use TLS. `agent` is the caller's name
        in the journal. A call is tried again for `retry_seconds` after its first failure; 0 means never.
        """
        if not (agent.isascii() and agent.isprintable()):
            raise InvalidArgumentError(Code.INVALID_ARGUMENT, "agent: gRPC metadata is one line of ASCII.")
        self._endpoints = {
            "router": _endpoint(router, token, ca_file),
            "discovery": _endpoint(discovery, token, ca_file),
        }
        named = (("swapgate-agent", agent.strip()),) if agent.strip() else ()
        self._metadata = ((PROGRAM_KEY, self._program), *named)
        self._retry_seconds = retry_seconds
        self._prepare()

    @classmethod
    def from_home(
        cls, home: Path | str | None = None, *, agent: str = "", retry_seconds: float = RETRY_SECONDS
    ) -> Self:
        """The services that SWAPGATE_* variables name, or this folder, $SWAPGATE_HOME or ~/.swapgate."""
        settings = load_settings(Path(home) if home else None)
        return cls.from_settings(settings, agent=agent, retry_seconds=retry_seconds)

    @classmethod
    def from_settings(
        cls, settings: Settings, *, agent: str = "", retry_seconds: float = RETRY_SECONDS
    ) -> Self:
        router, discovery = client_endpoint(settings, "router"), client_endpoint(settings, "discovery")
        return cls(router, discovery, agent=agent, retry_seconds=retry_seconds)

    @abstractmethod
    def _prepare(self) -> None: ...


def first_page(arguments: dict[str, Any]) -> dict[str, Any]:
    """An `iter_` method's arguments, as its `list_` method takes them."""
    return {
        "limit" if key == "page_size" else key: value for key, value in arguments.items() if key != "self"
    }


def _endpoint(to: str | Endpoint, token: str, ca_file: Path | str | None) -> Endpoint:
    to = Endpoint(to) if isinstance(to, str) else to
    authority = expanded(ca_file) if ca_file else to.ca_file
    return replace(to, token=token.strip() or to.token, ca_file=authority)
