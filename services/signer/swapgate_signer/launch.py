"""The first code that `swapgate signer` runs. It closes the process before any other package is imported."""

import sys
from pathlib import Path

from swapgate.runtime.loading import loading
from swapgate.runtime.optional_packages import bar_optional_packages
from swapgate_signer.keys.hardening import forbid_core_dumps

_INTERRUPTED = 130


def launch(home: Path | None) -> None:
    forbid_core_dumps()
    bar_optional_packages()
    try:
        with loading():
            from swapgate.runtime.serving import service_settings
            from swapgate_signer.main import run

        run(service_settings("signer", home))
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
