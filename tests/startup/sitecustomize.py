"""Read by each Python that an everyday test starts. See tests/fixtures/speed.py.

A short process spends a third of its time looking for garbage among the modules that it imports,
half of that while it exits. One that is asked for warnings still looks, and so finds open files.
"""

import atexit
import gc
import sys

if not sys.warnoptions:
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
