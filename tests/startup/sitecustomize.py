"""Speed up the Python processes that everyday tests start. See tests/fixtures/speed.py."""

import atexit
import gc
import hashlib
import sys

# Garbage collection takes a third of a short process's time, half of that at exit, so do less.
# With warnings turned on, keep the defaults: collection is what reports unclosed files.
if not sys.warnoptions:
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def _one_round(name, password, salt, iterations, dklen=None, pbkdf2=hashlib.pbkdf2_hmac):
    """Run PBKDF2 with one iteration. A real hash is slow, and each new demo needs five."""
    return pbkdf2(name, password, salt, 1, dklen)


hashlib.pbkdf2_hmac = _one_round
