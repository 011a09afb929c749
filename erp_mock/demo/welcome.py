"""What `serve` prints for a newcomer."""

import json
import sys
from pathlib import Path

from erp_mock.demo import seed

FIRST_ORDER = {
    "action": "purchase_order",
    "arguments": {"supplier_id": "SUP-42", "amount_minor": 1_250_000, "currency": "EUR"},
}
DUTIES = {
    "approver": "decides plans: start here",
    "second-approver": "for the largest orders, and amended plans",
    "it-owner": "has approved the server room order",
    "facilities-owner": "approves that order next",
    "cfo": "approves it after both owners",
    "board-member": "may do so once the CFO has had 4 hours",
    "operator": "settles unknown outcomes",
    "auditor": "reads the history",
    "admin": "sets policy, agents and people",
}

FIRST_START = """\
1. Sign in at {url}/accounts/login/ (these passwords are shown only now):

{sign_ins}

2. In another terminal, be the agent, and order EUR 12,500.00 from supplier SUP-42:

     {curl}

3. Open the "url" in the answer, read the plan and approve it. Then count the orders:

     {script} erp orders

To lose the ERP's reply on purpose, run this before you approve:

     {script} erp fault after-commit-before-ack

Or do it all in the browser: {url}/playground/"""

LATER_START = """\
Your data is as you left it. Passwords and tokens are stored only as hashes; for new ones:

     {script} person password approver
     {script} agent rotate {agent}

The playground is at {url}/playground/"""


def text(url: str, secrets: seed.Secrets | None) -> str:
    if secrets is None:
        return LATER_START.format(url=url, script=_script(), agent=seed.agent())
    passwords = {name: secrets.passwords.get(name, "(yours, unchanged)") for name in DUTIES}
    width = max(map(len, passwords.values()))
    sign_ins = [
        f"     {name:<18}{passwords[name]:<{width}}  {duty}" for name, duty in DUTIES.items()
    ]
    curl = (
        f"curl -X PUT {url}/api/v1/operations/first-order"
        f" -H 'Authorization: Bearer {secrets.token or 'TOKEN'}'"
        " -H 'Content-Type: application/json'"
        f" -d '{json.dumps(FIRST_ORDER, separators=(',', ':'))}'"
    )
    return FIRST_START.format(url=url, sign_ins="\n".join(sign_ins), curl=curl, script=_script())


def _script() -> str:
    name = Path(sys.argv[0]).name
    return "uv run manage.py" if name == "manage.py" else name
