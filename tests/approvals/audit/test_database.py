"""Verifying the live database. Each act of tampering is also looked for in an export of it."""

import threading
from datetime import timedelta

import pytest
from django.db import connection

from approvals.administration import agents, people
from approvals.audit import checkpoints, records, verification
from approvals.audit.scopes import Scope
from approvals.lifecycle import amendments
from approvals.models import Approval, Checkpoint, Delegation, Head, Permit, Plan, PolicyRevision
from effects import canonical, events, seam, triggers
from effects.models import Event
from effects.web.roles import Role
from tests.approvals.audit.scenes import (
    export,
    first_problem,
    problems,
    rewrite,
    setting,
    sql,
    tampering,
    verify_bundle,
)
from tests.fixtures.gateway import POLICY
from tests.servers import ON_POSTGRESQL

pytestmark = pytest.mark.django_db(transaction=True)

LARGE, SMALL = "operation:bot/large", "operation:bot/small"


def copy(table, where, **changes):
    with connection.cursor() as cursor:
        columns = connection.introspection.get_table_description(cursor, table)
    names = [each.name for each in columns]
    values = ", ".join(changes.get(name, f'"{name}"') for name in names)
    return f"INSERT INTO {table} SELECT {values} FROM {table} WHERE {where}"


def swap(table, column, first, second, where="TRUE"):
    steps = [(first, 99_999), (second, first), (99_999, second)]
    return ";".join(
        f"UPDATE {table} SET {column} = {new} WHERE {column} = {old} AND {where}"
        for old, new in steps
    )


def test_an_untouched_history_verifies_and_says_what_that_proves(history):
    report = verification.of_database(saved=[history.kept])

    assert problems(report) == []
    assert report.counts["event"] == report.counts["covered event"] == Event.objects.count()
    assert "9 plans, 4 approvals, 4 permits, 5 operations, 7 attempts" in report.proved[1]
    assert "Nothing that checkpoint 2, kept elsewhere, pinned" in report.proved[-1]
    assert any("without a passkey (4)" in line for line in report.not_proved)


def tamperings():
    """For each kind of record: an edit, a deletion, a change of order, and an insertion."""
    event, plan, permit = "effects_event", "approvals_plan", "approvals_permit"
    approval, attempt, operation = "approvals_approval", "effects_attempt", "effects_operation"
    revision, delegation = "approvals_policyrevision", "approvals_delegation"
    checkpoint, head, stand_in = "approvals_checkpoint", "approvals_head", "approvals_standin"
    a, b = Approval.objects.exclude(consumed_at=None).order_by("id").values_list("id", flat=True)
    d, e = Delegation.objects.order_by("id").values_list("id", flat=True)[:2]
    large, small, resent = "id = 'bot/large'", "id = 'bot/small'", "operation_id = 'bot/resent'"
    third = f"stream = '{LARGE}' AND sequence = 3"

    def edit(table, where, name, *changes):
        return [(f"UPDATE {table} SET {change} WHERE {where}", name) for change in changes]

    def exchange(table, column):
        steps = [("bot/small", "x"), ("bot/large", "bot/small"), ("x", "bot/large")]
        return ";".join(
            f"UPDATE {table} SET {column} = '{n}' WHERE {column} = '{o}'" for o, n in steps
        )

    later, subject = "'2999-01-01 00:00:00'", f"(SELECT subject_id FROM {plan} WHERE {large})"
    return [
        *edit(event, third, f"{LARGE}, event 3", "body = replace(body, 'approver', 'buyer')",
              "digest = 'x'", "type = 'approved'", f"at = {later}"),
        (f"DELETE FROM {event} WHERE {third}", f"{LARGE}, event 3"),
        (f"DELETE FROM {event} WHERE stream = '{LARGE}' AND sequence > 3", f"{LARGE}, event 4"),
        (f"DELETE FROM {event} WHERE stream = 'ledger'", "ledger"),
        (f"DELETE FROM {event} WHERE stream = '{LARGE}'", LARGE),
        (f"DELETE FROM {event} WHERE stream = 'people' AND sequence = 1", "people, event 1"),
        (swap(event, "sequence", 3, 4, f"stream = '{LARGE}'"), f"{LARGE}, event 3"),
        (copy(event, third, id="99999", stream="'ledger'", sequence="3"), "ledger, event 3"),
        *edit(plan, large, f"{LARGE}, plan", "canonical = replace(canonical, 'SUP-42', 'SUP-66')",
              "amount_minor = 7", "payee = 'SUP-66'", "status = 'declined'", "note = ''",
              "declined_by_id = subject_id", "amount_minor = NULL", "payee = NULL", "payee = 'EUR'",
              "quorum = 1", "rule = 'Other'",
              f"expires_at = {later}"),
        (f"DELETE FROM {plan} WHERE {large}", f"{LARGE}, plan"),
        (exchange(plan, "id"), f"{LARGE}, plan"),
        (copy(plan, large, id="'bot/forged'"), "operation:bot/forged, plan"),
        *edit(approval, f"id = {a}", f"{LARGE}, approval {a}", f"person_id = {subject}",
              "signature = '{}'",
              "consumed_at = NULL", f"expires_at = {later}", "reason = 'Other words.'"),
        (f"DELETE FROM {approval} WHERE id = {a}", f"{LARGE}, approval {a}"),
        (swap(approval, "id", a, b), f"{LARGE}, approval {a}"),
        (copy(approval, f"id = {a}", id="99999", plan_id="'bot/small'"),
         f"{SMALL}, approval 99999"),
        *edit(permit, f"plan_{large}", f"{LARGE}, permit", "revision_id = 1", "approval_ids = '[]'",
              f"expires_at = {later}"),
        (f"DELETE FROM {permit} WHERE plan_{large}", f"{LARGE}, permit"),
        (exchange(permit, "plan_id"), f"{LARGE}, permit"),
        (copy(permit, f"plan_{large}", plan_id="'bot/waiting'"), "operation:bot/waiting, permit"),
        *edit(operation, small, f"{SMALL}, operation", "status = 'rejected'", "output = '{}'",
              "arguments = '{}'", "arguments = NULL", "guard = NULL", "provider_key = 'other'"),
        (f"DELETE FROM {operation} WHERE {small}", f"{SMALL}, operation"),
        (exchange(operation, "id"), f"{LARGE}, operation"),
        (copy(operation, small, id="'forged'"), "operation:forged, operation"),
        *edit(attempt, f"{resent} AND number = 2", "operation:bot/resent, attempt 2",
              "outcome = 'not_sent'", "absent = TRUE", f"started_at = {later}"),
        (f"DELETE FROM {attempt} WHERE {resent} AND number = 2", "operation:bot/resent, attempt 2"),
        (swap(attempt, "number", 1, 2, resent), "operation:bot/resent, attempt 2"),
        (copy(attempt, f"{resent} AND number = 1", id="99999", number="4"),
         "operation:bot/resent, attempt 4"),
        *edit(revision, "number = 2", "policy revision 2", "text = 'x'", "author = 'other'"),
        (f"DELETE FROM {revision} WHERE number = 1", "policy revision 1"),
        (swap(revision, "number", 1, 2), "policy revision 1"),
        (copy(revision, "number = 1", number="3"), "policy revision 3"),
        *edit(delegation, f"id = {e}", f"delegation {e}", f"revoked_at = {later}",
              """actions = '["transfer"]'"""),
        (f"DELETE FROM {delegation} WHERE id = {e}", f"delegation {e}"),
        (swap(delegation, "id", d, e), f"delegation {d}"),
        (copy(delegation, f"id = {e}", id="99999"), "delegation 99999"),
        (f"UPDATE {stand_in} SET ends_at = {later}", "stand-in "),
        (f"DELETE FROM {stand_in}", "stand-in "),
        (copy(stand_in, "TRUE", id="99999"), "stand-in 99999"),
        *edit(checkpoint, "number = 1", "checkpoint 1", "through = 99999", "signature = '00'",
              "statement = replace(statement, 'null', '1')"),
        (f"DELETE FROM {checkpoint} WHERE number = 1", "checkpoint 1"),
        (swap(checkpoint, "number", 1, 2), "checkpoint 1"),
        (copy(checkpoint, "number = 2", number="3"), "checkpoint 3"),
        *edit(head, f"stream = '{LARGE}'", "checkpoint 2", "sequence = 1", "checkpoint_id = 3"),
        (f"DELETE FROM {head} WHERE stream = '{LARGE}'", "checkpoint 2"),
        (copy(head, f"stream = '{LARGE}'", id="99999"), "checkpoint 2"),
    ]  # fmt: skip


@pytest.mark.extended
def test_each_kind_of_record_is_named_when_it_is_edited_deleted_reordered_or_inserted(history):
    class Undo(Exception):
        pass

    missed = []
    for statements, record in tamperings():
        with pytest.raises(Undo), tampering():
            sql(statements)
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(triggers, "missing", list)
                found = first_problem()
            if not (found or "").startswith(record if record.endswith(" ") else f"{record}: "):
                missed.append((statements, found))
            raise Undo
    assert missed == []
    assert first_problem() is None


def forget_checkpoints():
    Head.objects.all().delete()
    Checkpoint.objects.all().delete()


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(list.clear, id="a deleted stream"),
        pytest.param(list.pop, id="a cut tail"),
        pytest.param(lambda bodies: bodies[0].update(actor="other"), id="a rewritten chain"),
    ],
)
def test_a_checkpoint_kept_elsewhere_finds_what_even_the_keys_holder_has_covered_up(
    history, change
):
    with tampering():
        rewrite("ledger", change)
    assert first_problem().startswith("ledger")

    with tampering():
        forget_checkpoints()
    assert first_problem() is None
    assert first_problem(saved=[history.kept]).startswith("checkpoint 2: It is missing")

    for _ in range(3):
        history.gateway.activate(POLICY)
        checkpoints.make()
    assert first_problem() is None
    assert "not the one that was kept" in first_problem(saved=[history.kept])


def without(event_type):
    def change(bodies):
        bodies[:] = [each for each in bodies if each["type"] != event_type]

    return change


class TestAForgeryWhoseRowsAndEventsAgree:
    @pytest.fixture(autouse=True)
    def _unpinned(self, history):
        with tampering():
            forget_checkpoints()

    def test_is_found_if_it_was_sent_without_a_permit(self):
        with tampering():
            rewrite(SMALL, without("admitted"))
            Permit.objects.filter(plan="bot/small").delete()
            Plan.objects.filter(id="bot/small").update(status="approved")
        assert first_problem() == f"{SMALL}, event 4 (dispatched): It was sent without a permit."

    def test_is_found_if_it_falls_short_of_the_quorum(self):
        first, second = Permit.objects.get(plan="bot/large").approval_ids
        with tampering():
            rewrite(LARGE, setting("admitted", approvals=[first]))
            Permit.objects.filter(plan="bot/large").update(approval_ids=[first])
            Approval.objects.filter(id=second).update(consumed_at=None)
        assert "needs 2 of the approvers, and it had 1" in first_problem()

    def test_is_found_if_it_claims_an_easier_rule(self):
        with tampering():
            rewrite(LARGE, setting("admitted", rule="Small transfers"))
            Permit.objects.filter(plan="bot/large").update(rule="Small transfers")
        assert 'but the policy gives "Other transfers"' in first_problem()

    def test_is_found_if_it_claims_an_old_policy(self):
        with tampering():
            rewrite(LARGE, setting("admitted", revision=1))
            Permit.objects.filter(plan="bot/large").update(revision=1)
        assert "Policy revision 1 was not the active one then" in first_problem()

    def test_is_found_if_the_approvals_were_of_other_bytes(self):
        with tampering():
            rewrite(LARGE, setting("approval_given", digest="0" * 64))
            Approval.objects.filter(plan="bot/large").update(digest="0" * 64)
        assert "Its digest is" in first_problem()

    def test_is_found_if_the_subject_approved(self, history):
        def change(bodies):
            for body in bodies:
                if body["actor"] == "approver":
                    body["actor"] = "buyer"

        buyer = history.gateway.subject
        with tampering():
            rewrite(LARGE, change)
            given = Approval.objects.filter(plan="bot/large", person=history.gateway.approver)
            given.update(person=buyer, seat=buyer)
        assert "comes from the plan's subject" in first_problem()

    def test_is_found_if_the_permit_outlives_an_approval(self):
        later = seam.now() + timedelta(days=30)
        with tampering():
            rewrite(LARGE, setting("admitted", expires_at=events.timestamp(later)))
            Permit.objects.filter(plan="bot/large").update(expires_at=later)
        assert "The permit outlives it" in first_problem()

    def test_is_found_if_it_skipped_the_hold_that_the_policy_sets(self):
        text = PolicyRevision.objects.get(number=2).text + "hold_seconds = 3600\n"
        digest = canonical.digest(text)
        with tampering():
            rewrite("policy", lambda bodies: bodies[1]["data"].update(digest=digest))
            PolicyRevision.objects.filter(number=2).update(text=text, digest=digest)
        assert "on hold" in first_problem()

    def test_is_found_if_nobody_named_the_stand_in(self):
        with tampering():
            rewrite("people", without("stand_in_named"))
            sql("DELETE FROM approvals_standin")
        assert "deputy was not standing in for second" in first_problem()

    def test_is_found_if_the_delegation_did_not_cover_it(self):
        with tampering():
            rewrite("agents", setting("delegation_granted", limit_minor=500, limit_currency="EUR"))
            sql("UPDATE approvals_delegation SET limit_minor = 500, limit_currency = 'EUR'")
        assert first_problem().startswith(f"{LARGE}, permit: Delegation")

    def test_is_found_if_the_policy_denied_it(self):
        text = POLICY.replace("allow", "deny")
        with tampering():
            rewrite("policy", setting("policy_activated", digest=canonical.digest(text)))
            PolicyRevision.objects.update(text=text, digest=canonical.digest(text))
        assert any("denies the plan" in each for each in problems(verification.of_database()))

    def test_is_found_if_it_changes_a_final_outcome(self):
        with seam.commit("forge"):
            events.append(SMALL, "rejected", seam.now() + timedelta(seconds=1))
        assert "An operation that is confirmed cannot become that" in first_problem()


@pytest.mark.parametrize("times", [2, 10])  # The tenth is read before the second.
def test_an_approval_by_whoever_amended_a_predecessor_is_found(gateway, fake_clock, times):
    first, other = (gateway.person(name, Role.APPROVER) for name in ("first", "other"))
    plan = gateway.propose()
    for number in range(1, times + 1):
        person = first if number == times - 1 else other
        arguments = {"payee": "SUP-42", "amount_minor": number}
        plan = amendments.amend(plan.id, person, plan.digest, arguments)
    gateway.approve(plan)
    gateway.work()
    assert first_problem() is None
    assert problems(verify_bundle(export(operation=plan.id))) == []

    def change(bodies):
        for body in bodies:
            if body["actor"] == "approver":
                body["actor"] = "first"

    with tampering():
        rewrite(plan.stream, change)
        plan.approvals.update(person=first, seat=first)
    assert "who amended a predecessor" in first_problem()
    assert problems(verify_bundle(export(operation=plan.id))) == [first_problem()]


def test_a_missing_trigger_fails_the_verification(history):
    with triggers.lifted():
        assert "table effects_event: No triggers" in "".join(problems(verification.of_database()))


@pytest.mark.skipif(ON_POSTGRESQL, reason="Only SQLite stores a value of the wrong type.")
@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE approvals_plan SET created_at = '2026-13-45 00:00:00'",
        "UPDATE approvals_plan SET canonical = x'ff00'",
        "UPDATE approvals_permit SET expires_at = 7",
        "UPDATE effects_event SET sequence = 'x' WHERE stream = 'policy' AND sequence = 2",
        "UPDATE effects_event SET stream = x'ff' WHERE stream = 'ledger'",
        "UPDATE effects_event SET body = '[]'",
    ],
)
def test_a_value_of_the_wrong_type_is_a_finding_and_no_crash(history, statement):
    with tampering():
        sql(statement)
    assert verification.of_database().problems


def test_commits_in_the_middle_of_a_verification_raise_no_false_alarm(history, monkeypatch):
    gateway = history.gateway
    monkeypatch.setattr("approvals.audit.scopes.STREAMS_PER_SNAPSHOT", 1)
    agents.add("zed", gateway.subject, actor="test")
    gateway.agent = agents.find("zed")
    gateway.propose("last", 700_000)

    def meanwhile(found):
        for record in found:
            yield record
            if record.get("name") == SMALL:
                gateway.activate(POLICY)
                gateway.approve(Plan.objects.get(id="zed/last"))
                gateway.work()
                agents.revoke("zed", actor="test")
                checkpoints.make()

    report = verification.of_database(progress=meanwhile)
    assert (problems(report), report.counts["permit"]) == ([], Permit.objects.count())


def test_a_commit_between_reading_events_and_reading_rows_is_not_seen(history, monkeypatch):
    gateway, read_events = history.gateway, records._events
    waiting = Plan.objects.get(id="bot/waiting")

    def approve():
        gateway.approve(waiting, people.find("second"))
        connection.close()

    writer = threading.Thread(target=approve)

    def interrupted(**conditions):
        found = read_events(**conditions)
        if "stream__in" in conditions:
            writer.start()
            # With a rollback journal, SQLite has it wait until the snapshot ends.
            writer.join(60 if ON_POSTGRESQL else 0.5)
        return found

    monkeypatch.setattr(records, "_events", interrupted)
    assert problems(verification.of_database(Scope("bot/waiting"))) == []
    writer.join()
    assert gateway.status(waiting) == "approved"
