"""A new type of event must be given words for people, and a meaning for the auditor."""

from contextlib import suppress

import pytest

from approvals import history
from approvals.audit import rebuild
from approvals.audit.authority_history import AuthorityHistory
from approvals.audit.hash_chain import Link
from approvals.audit.report import Discrepancy
from approvals.event_types import GatewayEvent
from approvals.web.plan import timeline
from effects.desk import narration
from effects.events import LedgerEvent

# These are in streams of their own, which change no operation and nobody's authority.
OF_RECONCILIATION = {
    *("run_requested", "run_ended", "correction_recorded", "period_signed_off"),
    *("finding_opened", "finding_gone", "finding_explained", "finding_corrected", "match_accepted"),
}

# Pages show these in other ways: what is paused or resting, the results of a batch, and a period.
ON_NO_TIMELINE = {
    *OF_RECONCILIATION,
    "paused",
    "resumed",
    "rest_ended",
    "batch_started",
    "batch_results",
}

# No row that the auditor compares is changed by these. Their hash chain is still checked.
CHANGE_NO_AUDITED_ROW = {
    *OF_RECONCILIATION,
    *("asking", "waiting", "sender_dead", "authority_refused", "check_requested"),
    *("question_asked", "reply_given"),
    *("incident_raised", "incident_acknowledged", "imported_event"),
    *("paused", "resumed", "rest_ended", "batch_started", "batch_results"),
    *("agent_added", "token_rotated", "agent_revoked", "passkey_renamed"),
    *("email_changed", "password_set", "company_identity_linked"),
    *("token_collected", "reset_sent", "changed_on_host"),
}

# These mean something only by their data.
DATA = {
    "probed": {"answer": "not_committed"},
    "fenced": {"answer": "refused"},
    "late_outcome": {"attempt": 1, "outcome": "succeeded"},
}

EVERY_TYPE = sorted({*map(str, LedgerEvent), *map(str, GatewayEvent)})


def test_each_type_of_event_is_narrated():
    narrated = {*narration.NARRATORS, *timeline.NARRATORS, *history.TITLES}
    assert narrated == set(EVERY_TYPE) - ON_NO_TIMELINE


@pytest.mark.parametrize("event_type", EVERY_TYPE)
def test_each_type_of_event_is_rebuilt_into_rows_or_is_known_to_change_none(event_type):
    noticed = changes_an_operation(event_type) or changes_authority(event_type)
    assert noticed == (event_type not in CHANGE_NO_AUDITED_ROW)


def link(stream, event_type, **data):
    return Link(stream, 1, "", event_type, "2026-01-01T00:00:00.000000+00:00", None, data)


def changes_an_operation(event_type):
    """Whether the event, after a first send, changes what is rebuilt or is refused there."""
    sent = [
        link("operation:1", "prepared", contract="pay", version="1", fingerprint=""),
        link("operation:1", "dispatched", attempt=1, sender=""),
    ]
    event = link("operation:1", event_type, **DATA.get(event_type, {"guard": "another"}))
    with suppress(Discrepancy):
        return rebuild.from_events([*sent, event]) != rebuild.from_events(sent)
    return True


def changes_authority(event_type):
    """Whether a shared stream reads the event's data, which shows when there is none."""
    authority = AuthorityHistory(lambda *_: None)
    try:
        for stream in (history.POLICY, history.AGENTS, history.PEOPLE):
            authority.apply(link(stream, event_type))
    except KeyError:
        return True
    return False
