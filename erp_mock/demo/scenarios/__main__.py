"""The process in which `demo` runs scenarios. It prints one line of JSON for each."""

import json
import logging
import os
import sys
from importlib import import_module

if __name__ == "__main__":
    try:
        import_module("erp_mock.demo.scenarios.startup")
        from erp_mock.demo.scenarios import runner

        # A scenario's incident is part of its story. In the log it would read as a failure.
        logging.getLogger("effects.ledger.incidents").disabled = True
        for report in runner.play(sys.argv[1:]):
            print(json.dumps(report), flush=True)
    except (KeyboardInterrupt, BrokenPipeError):
        # The command has been stopped. Python would complain again when it flushes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
