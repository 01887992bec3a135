import os
import signal
import tempfile

import pytest
import structlog
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from swapgate_router.routing import compiled

compiled.use()  # the tests get the search that users get

from swapgate_devnet import start_devnet  # noqa: E402
from tests.harness.stack import Stack  # noqa: E402

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")
# Hypothesis also draws constants from the project's loaded modules, and so from whichever tests ran before.
assert providers.is_local_module_file
providers.is_local_module_file = lambda path: False

# A shell's background jobs ignore Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
_HANDLERS = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}

# A developer's own settings must not lead a test to a real home or a real node.
_OWN = ("SWAPGATE_", "GOTTS_", "SAUCERSWAP_", "TOOL_PROFILE", "OTEL_")
for name in [name for name in os.environ if name.startswith(_OWN) and name != "SWAPGATE_CACHE"]:
    del os.environ[name]
_MARKS = tempfile.TemporaryDirectory(prefix="sg-state-")
os.environ["XDG_STATE_HOME"] = _MARKS.name


def pytest_collection_modifyitems(items):
    """The signer's slow files would come last, and leave all workers but one idle."""
    items.sort(key=lambda item: not item.nodeid.startswith("tests/signer/"))


@pytest.fixture(scope="module")
def devnet():
    """A fresh chain for each test file."""
    with start_devnet() as chain:
        yield chain


@pytest.fixture(scope="module")
def stack(devnet):
    """The three services on that chain, with the dev policy."""
    with Stack(devnet) as services:
        yield services


@pytest.fixture(autouse=True)
def _own_signals():
    """A command that runs in this process takes over signals, which must not outlast its test."""
    yield
    for number, handler in _HANDLERS.items():
        signal.signal(number, handler)


@pytest.fixture(autouse=True)
def _own_logs(monkeypatch):
    """A command that runs in this process sets up logging, which must not outlast its test."""
    before, configure = structlog.get_config(), structlog.configure
    monkeypatch.setattr(
        structlog, "configure", lambda **given: configure(**given | {"cache_logger_on_first_use": False})
    )
    yield
    configure(**before)
