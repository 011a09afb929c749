"""An agent's program, which must run with the first release's client as well as the present one.

It reads a list of calls, each a method's name and its arguments, and prints the list of answers.
"""

import json
import sys

from approvals.agents import Client

FIELDS = ["operation_id", "status", "final", "replayed", "reason", "result", "plan", "digest"]

if __name__ == "__main__":
    with Client() as client:
        answers = [getattr(client, name)(*arguments) for name, *arguments in json.load(sys.stdin)]
    json.dump([{name: getattr(answer, name) for name in FIELDS} for answer in answers], sys.stdout)
