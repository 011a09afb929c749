from approvals.models.business_keys import BusinessKey, KeyValue
from approvals.models.checkpoints import Checkpoint, Head
from approvals.models.credentials import CompanyIdentity, Nonce, Passkey
from approvals.models.directory import Agent, Delegation, StandIn
from approvals.models.files import File
from approvals.models.notifications import Asked, Channel, DeadEndMail, Message, Outage, Reminder
from approvals.models.plans import Approval, Permit, Plan, Reservation, Turn
from approvals.models.policy import PolicyDraft, PolicyRevision
from approvals.models.search import SearchBitmap, SearchPosition, SearchSegment

__all__ = [
    "Agent",
    "Approval",
    "Asked",
    "BusinessKey",
    "Channel",
    "Checkpoint",
    "CompanyIdentity",
    "DeadEndMail",
    "Delegation",
    "File",
    "Head",
    "KeyValue",
    "Message",
    "Nonce",
    "Outage",
    "Passkey",
    "Permit",
    "Plan",
    "PolicyDraft",
    "PolicyRevision",
    "Reminder",
    "Reservation",
    "SearchBitmap",
    "SearchPosition",
    "SearchSegment",
    "StandIn",
    "Turn",
]
