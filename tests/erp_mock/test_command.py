import json
import re
import shlex
from io import StringIO
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command

from erp_mock import payments, suppliers
from erp_mock.models import ArmedFault, Fault
from erp_mock.seed import seed
from tests.erp_mock.client import uses_erp

pytestmark = uses_erp
MANUAL = (Path(__file__).parents[2] / "docs" / "demos.md").read_text()


def erp(line):
    output = StringIO()
    call_command("erp", *shlex.split(line), stdout=output)
    return output.getvalue()


def test_orders_and_captures_are_listed_with_exact_amounts(erp_client):
    assert (erp("orders"), json.loads(erp("captures --json"))) == ("No orders yet.\n", [])
    erp_client.order(amount_minor=2**63 - 1)
    erp_client.capture(invoice_id="INV-1046", amount_minor=2000, currency="KWD")
    assert "PO-000001  SUP-42    EUR 92,233,720,368,547,758.07  k    open\n" in erp("orders")
    assert "CAP-000001  INV-1046  KWD 2.000  k\n" in erp("captures")
    assert [order["amount_minor"] for order in json.loads(erp("orders --json"))] == [2**63 - 1]


def test_a_supplier_is_blocked_unblocked_and_given_a_bank_account():
    seed()
    assert "is blocked at revision 2" in erp("supplier SUP-42 --block")
    assert "is blocked at revision 3" in erp("supplier SUP-42 --bank-account 'XX00 1'")
    assert "eligible at revision 4, with bank account XX00 1" in erp("supplier SUP-42 --unblock")


def test_modes_are_set_one_at_a_time():
    erp("payments --keys forgotten --key-lifetime-seconds 5")
    assert erp("payments --lookup none") == "Keys: forgotten after 5 s. Lookup: none. Fence: yes.\n"


def test_the_waits_can_be_skipped(erp_client):
    erp("payments --keys forgotten --lookup lagging")
    erp("fault pending --hold")
    assert erp_client.capture().status_code == 202
    assert erp("release") == "Delayed writes released: 1.\n"
    erp("payments --catch-up --forget-keys")
    assert erp_client.look_up("captures").json()["status"] == "applied"
    assert erp_client.capture().status_code == 201


def test_faults_are_armed_listed_and_cleared():
    erp("fault 500-after-commit --times 2")
    armed = [{"name": "500-after-commit", "remaining": 2, "hold": False}]
    assert json.loads(erp("fault --json")) == armed
    assert erp("fault --clear") == "No fault is armed.\n"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fault gremlins", "Choose from before-commit"),
        ("fault outage --times 0", "not 0"),
        ("fault outage --hold", "Only late-commit and pending"),
        ("supplier 'SUP\n0' --block", "no supplier"),
        ("supplier \udcff", "no supplier"),
        ("supplier SUP-42 --block --bank-account ' '", "bank account"),
        ("payments --keys honored", "Choose from honoured"),
        ("payments --key-lifetime-seconds -1", "lifetime"),
        ("payments --key-lifetime-seconds 99999999999999", "lifetime"),
        ("payments --keys ignored --forget-keys", "only while"),
    ],
)
def test_a_refusal_is_one_line_and_changes_nothing(line, cause):
    seed()
    with pytest.raises(CommandError, match=cause) as refusal:
        erp(line)
    assert "\n" not in str(refusal.value)
    assert (suppliers.get("SUP-42").revision, payments.modes().keys) == (1, "honoured")
    assert not ArmedFault.objects.exists()


def test_the_manual_names_every_fault_and_its_commands_run():
    seed()
    assert all(f"| `{name}` |" in MANUAL for name in Fault.values)
    lines = re.findall(r"`erp ((?!serve)[^`]+)`", MANUAL)
    assert lines
    assert all(erp(line) for line in lines)


def test_a_write_by_hand_is_booked_with_no_key_under_the_erps_own_rules():
    seed()
    assert "booked CAP-000001" in erp("write capture INV-1045")
    assert "booked PO-000001" in erp("write order SUP-42 --amount-minor 500")
    for line, cause in {
        "write order SUP-66 --amount-minor 500": "has the status blocked",
        "write order SUP-42": "needs --amount-minor",
        "write capture INV-1045 --amount-minor 0": "amount_minor: Input should be greater",
        "write capture INV-0": "no invoice",
    }.items():
        with pytest.raises(CommandError, match=cause):
            erp(line)
    held = json.loads(erp("captures --json")) + json.loads(erp("orders --json"))
    assert [(each["amount_minor"], each["key"]) for each in held] == [(2000, ""), (500, "")]
