"""The types of the events that the gateway writes. The ledger's are in `effects.events`."""

from enum import StrEnum, auto


class GatewayEvent(StrEnum):
    """Each is stored as its name in lower case."""

    # A plan took the status of this name.
    AWAITING_APPROVAL = auto()
    APPROVED = auto()
    DENIED = auto()
    DECLINED = auto()
    EXPIRED = auto()
    WITHDRAWN = auto()
    SUPERSEDED = auto()
    # Something else happened to a plan.
    PROPOSED = auto()
    APPROVAL_GIVEN = auto()
    APPROVAL_REVOKED = auto()
    APPROVAL_VOIDED = auto()
    QUESTION_ASKED = auto()
    REPLY_GIVEN = auto()
    ADMITTED = auto()
    UNDONE = auto()
    RESTORED = auto()
    # The policy, an agent or a person changed.
    POLICY_ACTIVATED = auto()
    AGENT_ADDED = auto()
    TOKEN_ROTATED = auto()
    TOKEN_COLLECTED = auto()
    AGENT_REVOKED = auto()
    DELEGATION_GRANTED = auto()
    DELEGATION_REVOKED = auto()
    PERSON_ADDED = auto()
    MEMBERSHIP_CHANGED = auto()
    EMAIL_CHANGED = auto()
    PASSWORD_SET = auto()
    RESET_SENT = auto()
    PERSON_DEACTIVATED = auto()
    PERSON_REACTIVATED = auto()
    PASSKEY_ENROLLED = auto()
    PASSKEY_RENAMED = auto()
    PASSKEY_REMOVED = auto()
    PASSKEYS_RESET = auto()
    COMPANY_IDENTITY_LINKED = auto()
    STAND_IN_NAMED = auto()
    STAND_IN_CANCELLED = auto()
    CHANGED_ON_HOST = auto()
    # The ledger was compared with a destination, or a person acted on what was found.
    RUN_REQUESTED = auto()
    RUN_ENDED = auto()
    FINDING_OPENED = auto()
    FINDING_GONE = auto()
    FINDING_EXPLAINED = auto()
    FINDING_CORRECTED = auto()
    MATCH_ACCEPTED = auto()
    CORRECTION_RECORDED = auto()
    PERIOD_SIGNED_OFF = auto()
