from approvals.models.authority import Approval, Permit, Reservation, Turn
from approvals.models.business_keys import BusinessKey, KeyValue
from approvals.models.checkpoints import Checkpoint, Head
from approvals.models.credentials import CompanyIdentity, Nonce, Passkey
from approvals.models.directory import Agent, Delegation, StandIn
from approvals.models.files import File
from approvals.models.notifications import Asked, Channel, DeadEndMail, Message, Outage, Reminder
from approvals.models.plans import Plan, Sequence
from approvals.models.policy import PolicyDraft, PolicyRevision
from approvals.models.reconciliation import (
    Correction,
    Finding,
    Period,
    Run,
    RunRecord,
    Sighting,
    SignOff,
)
from approvals.models.search import SearchBitmap, SearchPosition, SearchSegment
from approvals.models.statements import StatementMapping, StatementUpload

__all__ = [
    "Agent",
    "Approval",
    "Asked",
    "BusinessKey",
    "Channel",
    "Checkpoint",
    "CompanyIdentity",
    "Correction",
    "DeadEndMail",
    "Delegation",
    "File",
    "Finding",
    "Head",
    "KeyValue",
    "Message",
    "Nonce",
    "Outage",
    "Passkey",
    "Period",
    "Permit",
    "Plan",
    "PolicyDraft",
    "PolicyRevision",
    "Reminder",
    "Reservation",
    "Run",
    "RunRecord",
    "SearchBitmap",
    "SearchPosition",
    "SearchSegment",
    "Sequence",
    "Sighting",
    "SignOff",
    "StandIn",
    "StatementMapping",
    "StatementUpload",
    "Turn",
]
