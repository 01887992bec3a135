"""A home under `swapgate up`, reached as its agent and its owner reach it."""

import json
import os
import tempfile
from contextlib import contextmanager
from unittest.mock import patch

from google.protobuf.json_format import MessageToDict, ParseDict
from google.protobuf.message_factory import GetMessageClass

from swapgate.runtime.channels import open_blocking_channel
from swapgate.runtime.config import load_settings
from swapgate.v1 import router_pb2
from swapgate.v1.router_pb2_grpc import RouterServiceStub
from swapgate_devnet.devnet import CLOSED_PORT
from tests.harness.processes import running
from tests.harness.stack import run_cli

_METHODS = router_pb2.DESCRIPTOR.services_by_name["RouterService"].methods_by_name


class RunningHome:
    """Requests and replies are in protobuf's JSON form, in which they can be stored."""

    def __init__(self, home, channel):
        self.home, self._router = home, RouterServiceStub(channel)

    def call(self, rpc, token="", **fields):
        request = ParseDict(fields, GetMessageClass(_METHODS[rpc].input_type)())
        metadata = [("authorization", f"Bearer {token}")] if token else []
        reply = getattr(self._router, rpc)(request, metadata=metadata)
        return MessageToDict(reply, preserving_proto_field_name=True)

    def operation(self, request_id):
        return self.call("GetOperation", request_id=request_id)["operation"]

    def report(self, *arguments):
        """What a command prints with --json."""
        return json.loads(command(self.home, *arguments, "--json"))


def command(home, *arguments, input=""):
    done = run_cli(*arguments, "--home", home, input=input)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextmanager
def running_home(home):
    settings = load_settings(home, {})
    with (
        # A stored home is opened many times, and each time is the first on its machine.
        tempfile.TemporaryDirectory() as state,
        patch.dict(os.environ, XDG_STATE_HOME=state),
        running(
            home / "up.log", "up", "--home", home, env={"SWAPGATE_ROUTER__OPEN_INTENTS_URL": CLOSED_PORT}
        ),
        open_blocking_channel(settings.address(settings.router.listen)) as channel,
    ):
        yield RunningHome(home, channel)
