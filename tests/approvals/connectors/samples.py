import sys

from tests.approvals.connectors import notebook

TOKEN = "pay-token/quokka+91c2"

REFUND = """\
[actions.refund]
title = "Refund"
money = { amount = "amount_minor", currency = "currency" }
business_key = ["refund_id"]

[actions.refund.schema]
type = "object"
required = ["refund_id", "amount_minor"]
properties.refund_id = { type = "string" }
properties.amount_minor = { type = "integer", minimum = 1 }
properties.currency = { type = "string", default = "EUR" }
properties.details = { type = "object" }

[actions.refund.send]
url = "${PAY_URL}/refunds"
headers = { Authorization = "Bearer ${PAY_TOKEN}" }
rejected_on = [402, 422]
"""
PROBE = """
[actions.refund.probe]
url = "${PAY_URL}/refunds/{refund_id}"
match = { "/refund_id" = "{refund_id}", "/amount" = "{amount_minor}" }
"""
KEYED = """
[actions.refund.idempotency]
header = "Idempotency-Key"
"""
ARGUMENTS = {"refund_id": "R-1", "amount_minor": 1}

NOTES = f"""
[upstreams.notes]
command = ["{sys.executable}", "-I", "-S", "{notebook.__file__}"]
env = {{ NOTES_KEY = "${{NOTES_KEY}}" }}
reads = ["environment"]
tools.append.rejected_on = ["Refused"]
"""
KEY = "notes-key-5521"
REMOTE = """
[upstreams.notes]
url = "${NOTES_URL}/mcp"
headers = { Authorization = "Bearer ${NOTES_KEY}" }
"""
