"""What an app built on the ledger may ask of it. `approvals` writes to it only from here.

The ledger never imports that app. It calls back in these places, which the app fills at start-up:

- `Guard.lock_names` and `Guard.refusal`, from `registry.guards`, before every send;
- `Guard.on_status_change`, in each commit that adds an event to an operation;
- `Guard.summaries` and `Guard.unsent`, for the operator's desk;
- `queues` and `finders`, for the worker's sends and its other jobs;
- `management.base.before_probing`, before a command asks a provider about an operation.

Handlers, prechecks, probes and fences come with their contracts, in `registry.registrations`.
"""

from effects.contracts import CallLimit
from effects.desk.backlog import in_doubt, open_incidents
from effects.desk.lookup import full_id
from effects.desk.resolving import weigh_listed
from effects.ledger.gates import Gate
from effects.ledger.holdups import Holdup, actions_at
from effects.ledger.holdups import of as holdup_of
from effects.ledger.incidents import CONTRADICTION, raise_incident
from effects.ledger.pauses import is_paused, paused, pauses_in_force
from effects.ledger.restores import Gap, may_be_a_repeat, record_restore
from effects.ledger.rests import in_force as rests_in_force
from effects.ledger.values import Request, Step, checked_remark
from effects.registry import Registration
from effects.running.async_bridge import call
from effects.running.calls import refuse_open_transaction
from effects.running.connection_pool import released as connection_released
from effects.running.dispatch import Dispatcher
from effects.running.due import Job, Search, finders
from effects.running.group_commit import Group
from effects.running.heartbeats import live_workers
from effects.running.queues import Batch, due_operations, queues, topic
from effects.running.turns import never, turn

__all__ = [
    "CONTRADICTION",
    "Batch",
    "CallLimit",
    "Dispatcher",
    "Gap",
    "Gate",
    "Group",
    "Holdup",
    "Job",
    "Registration",
    "Request",
    "Search",
    "Step",
    "actions_at",
    "call",
    "checked_remark",
    "connection_released",
    "due_operations",
    "finders",
    "full_id",
    "holdup_of",
    "in_doubt",
    "is_paused",
    "live_workers",
    "may_be_a_repeat",
    "never",
    "open_incidents",
    "paused",
    "pauses_in_force",
    "queues",
    "raise_incident",
    "record_restore",
    "refuse_open_transaction",
    "rests_in_force",
    "topic",
    "turn",
    "weigh_listed",
]
