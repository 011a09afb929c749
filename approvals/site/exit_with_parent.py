"""Run a module, and exit when the parent does: `-m exit_with_parent MODULE ARGUMENT...`.

The parent holds the other end of standard input. However it ends, the kernel closes that pipe.
"""

import os
import runpy
import signal
import sys
import threading
import time

# Time for a send that is under way to finish, so that its outcome is known.
GRACE_SECONDS = 30


def main() -> None:
    # Ctrl-C reaches the whole process group. The parent decides who stops when.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # The thread inherits this mask, and so takes no signal that is meant for the module.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    threading.Thread(target=_end_with_parent, name="watch-parent", daemon=True).start()
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)


def _end_with_parent() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main()
