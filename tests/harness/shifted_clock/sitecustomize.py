"""With this folder on PYTHONPATH, the wall clock is ahead by a second for each byte in a file.

That is CLOCK_SHIFT, or else `shift` beside a copy of this one, for workers that inherit few variables.
"""

import os
import time
from pathlib import Path

_file = os.environ.get("CLOCK_SHIFT") or Path(__file__).with_name("shift")
_wall, _shift = time.time_ns, os.open(_file, os.O_RDONLY | os.O_CREAT, 0o600)
time.time_ns = lambda: _wall() + os.fstat(_shift).st_size * 10**9
time.time = lambda: time.time_ns() / 10**9
