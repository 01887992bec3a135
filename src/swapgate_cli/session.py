"""What the commands that call the router or discovery share: their options, a client, and the output.

@command
def limits(session: Session) -> None:
    session.show(session.client.get_limits(), print_limits)
"""

import inspect
import shlex
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, is_dataclass
from functools import cached_property, wraps
from typing import Any, TypedDict, TypeVar

from swapgate.client import CallError, Client, request_id_of
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.settings import Settings
from swapgate.runtime.config import load_settings
from swapgate_cli.options import AsJson, ChainName, Home, RequestId, WalletName, chain_name
from swapgate_cli.output import note, print_fields, print_json

R = TypeVar("R")

# Someone at a terminal would rather hear soon that a service is down.
_RETRY_SECONDS = 2
_ADVICE = "It may have begun: to try again safely, add --request-id {}"
_REPLAYED = "An earlier call began this operation, so nothing was done twice."


class _CommandClient(Client):
    """A client that the router can tell from a program's, whose writes the owner may look up."""

    _program = "command"


@dataclass
class Session:
    home: Home = None
    as_json: AsJson = False

    @cached_property
    def settings(self) -> Settings:
        return load_settings(self.home)

    @cached_property
    def client(self) -> Client:
        return _CommandClient.from_settings(self.settings, retry_seconds=_RETRY_SECONDS)

    def show(self, reply: R, as_text: Callable[[R], None]) -> None:
        if self.as_json:
            print_json(reply)
            return
        as_text(reply)
        if getattr(reply, "replayed", False):
            print_fields([("Replayed", _REPLAYED)])
        for warning in getattr(reply, "warnings", ()):
            note(f"warning: {warning}")

    def close(self) -> None:
        if "client" in vars(self):
            self.client.close()


@dataclass
class OnChain(Session):
    """An agent's settings may hold no chains. Then only the services know them."""

    given_chain: ChainName = ""

    @cached_property
    def chains(self) -> list[str]:
        return list(self.settings.all_chains) or [chain.name for chain in self.client.list_chains().chains]

    @cached_property
    def chain(self) -> str:
        if self.settings.all_chains:
            return chain_name(self.settings, self.given_chain)
        if named := self.given_chain or self.settings.default_chain:
            return named
        if len(self.chains) != 1:
            message = f"Name a chain. Configured chains: {', '.join(self.chains) or 'none'}."
            raise SwapgateError(Code.CHAIN_NOT_SUPPORTED, message)
        return self.chains[0]


@dataclass
class OnWallet(OnChain):
    wallet: WalletName = ""


class WriteFields(TypedDict):
    chain: str
    wallet: str
    request_id: str


@dataclass
class Writing(OnWallet):
    request_id: RequestId = ""

    @property
    def fields(self) -> WriteFields:
        return WriteFields(chain=self.chain, wallet=self.wallet, request_id=self.request_id)


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Shows typer the fields of each dataclass parameter in its place. One of them is `session`."""
    own = inspect.signature(function).parameters
    groups: dict[str, Any] = {name: p.annotation for name, p in own.items() if is_dataclass(p.annotation)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}
    flat = [each for name, p in own.items() for each in (members[name].values() if name in groups else [p])]

    @wraps(function)
    def run(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{key: values.pop(key) for key in members[name]})
        try:
            with _sigterm_as_exit():
                function(**values)
        except (KeyboardInterrupt, SystemExit) as interrupt:
            if request_id := request_id_of(interrupt):
                note(_ADVICE.format(shlex.quote(request_id)))
            raise
        except CallError as error:
            if error.replayed:
                error.message += f" Replayed: {_REPLAYED}"
            if error.outcome_unknown:
                error.message += " " + _ADVICE.format(shlex.quote(error.request_id))
            raise
        finally:
            values["session"].close()

    run.__annotations__ = {p.name: p.annotation for p in flat}
    vars(run)["__signature__"] = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flat])
    return run


@contextmanager
def _sigterm_as_exit() -> Iterator[None]:
    """`timeout` and agents' shells end a slow command so, and its write goes on under an id to be told."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
