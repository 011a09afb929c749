"""Read by each Python that an everyday test starts. See tests/fixtures/speed.py."""

import atexit
import gc
import hashlib
import sys

# A short process spends a third of its time looking for garbage among the modules that it imports,
# half of that while it exits. One that is asked for warnings still looks, and so finds open files.
if not sys.warnoptions:
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def _one_round(name, password, salt, iterations, dklen=None, pbkdf2=hashlib.pbkdf2_hmac):
    """A password's hash is slow on purpose, and each new demo makes five."""
    return pbkdf2(name, password, salt, 1, dklen)


hashlib.pbkdf2_hmac = _one_round
