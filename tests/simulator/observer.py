"""After every commit, write down what anyone who asked would now be told.

It reads through the driver, since the ORM would cost more than the commit that it follows.
"""

import json
from datetime import UTC

from django.db import connection

from approvals.plans import ADMINISTRATION
from effects.ledger import restores
from tests.simulator import policy_files


class Observer:
    def __init__(self):
        self.statuses = {}  # By table and ID.
        self.attempts = {}  # By operation and number.
        self.changes = None  # It moves with each commit that writes anything.
        self.local_effects = 0
        self.due_at = {}  # The times at which each table has work.
        self.sequences_are_due = False
        self.holders = set()
        self.waiting_changes = []
        self.last_agreement = self.last_event = 0

    def look(self, world):
        self.changes = connection.connection.total_changes
        self._note_attempts(world)
        self._note_local_effects(world)
        if world.mix.policies[0].admin_quorum:
            self._note_agreements(world)
            self._note_changes(world)
        plans = _query("SELECT id, status, NULL, due_at, NULL FROM approvals_plan ORDER BY id")
        operations = _query(
            "SELECT id, status, output, due_at, lease_holder FROM effects_operation ORDER BY id"
        )
        self.holders = {holder for *_, holder in operations if holder}
        waiting = [row_id for row_id, status, *_ in plans if status == "awaiting_approval"]
        self.waiting_changes = list(filter(_is_a_change, waiting))
        for table, rows in (("operation", operations), ("plan", plans)):
            self.due_at[table] = [row[3].replace(tzinfo=UTC) for row in rows if row[3]]
            for row_id, status, output, *_ in rows:
                if self.statuses.get((table, row_id)) != status and not _is_a_change(row_id):
                    self.statuses[table, row_id] = status
                    shown = {"result": json.loads(output)} if output else {}
                    world.note("shows", reference(row_id), actor=table, status=status, **shown)
        if world.mix.sequences:
            self._note_sequences(world)

    def ids(self, table, *statuses):
        return [
            row_id
            for (found_in, row_id), status in self.statuses.items()
            if found_in == table and status in statuses
        ]

    def _note_sequences(self, world):
        rows = _query("SELECT id, status, due_at FROM approvals_sequence ORDER BY id")
        self.sequences_are_due = any(due_at for *_, due_at in rows)
        for name, status, _ in rows:
            if self.statuses.get(("sequence", name)) != status:
                self.statuses["sequence", name] = status
                world.note("shows a sequence", name=name, status=status)

    def _note_attempts(self, world):
        sql = "SELECT operation_id, number, outcome, error FROM effects_attempt WHERE sender != ?"
        for row_id, number, outcome, error in _query(f"{sql} ORDER BY id", restores.SENDER):
            if _is_a_change(row_id):
                continue
            name, before = reference(row_id), self.attempts.get((row_id, number))
            self.attempts[row_id, number] = (outcome, error)
            if before is None:
                world.note("claims", name, attempt=number)
            if outcome != "sending" and before != (outcome, error):
                world.note("records", name, attempt=number, error=error or "")

    def _note_local_effects(self, world):
        """A local effect has happened once its row is committed, and not before."""
        sql = "SELECT id, body FROM local_effect WHERE id > ?"
        for number, body in _query(sql, self.local_effects):
            operation, now = json.loads(body)["arguments"]["reference"], world.moment
            world.note("sends", operation, request=number, claimed=now, body=body)
            world.note("applies", operation, arrived=now, request=number, sound=True)
            self.local_effects = number

    def _note_agreements(self, world):
        """The last admin to agree also makes the change, and may die before hearing of either."""
        sql = (
            "SELECT a.id, plan_id, username FROM approvals_approval a "
            "JOIN auth_user u ON u.id = person_id WHERE a.id > ? ORDER BY a.id"
        )
        for number, plan, person in _query(sql, self.last_agreement):
            self.last_agreement = number
            if _is_a_change(plan):
                world.note("agrees", plan=plan, person=person)

    def _note_changes(self, world):
        """Note what was changed in an admin's name, and then the new state of things."""
        sql = (
            "SELECT id, body FROM effects_event WHERE id > ? "
            "AND type IN ('policy_activated', 'membership_changed') ORDER BY id"
        )
        for number, body in _query(sql, self.last_event):
            self.last_event, event = number, json.loads(body)
            if not event["actor"].startswith("admin"):
                continue
            if "revision" in (data := event["data"]):
                sql = "SELECT text FROM approvals_policyrevision WHERE number = ?"
                [[text]] = _query(sql, data["revision"])
                policy = next(p for p in world.mix.policies if policy_files.text(p) == text)
                kind, what = "activates", {"policy": policy}
            else:
                kind, what = "seats", {key: data[key] for key in ("person", "roles", "groups")}
            world.note("changes", author=event["actor"], plan=data.get("plan"), what=what)
            world.note(kind, **what)


def _is_a_change(row_id):
    return row_id.startswith(ADMINISTRATION)


def reference(row_id):
    """An amended plan's ID ends in a part of its digest, which its arguments cannot hold."""
    return row_id.partition("-")[0]


def _query(sql, *parameters):
    return connection.connection.execute(sql, parameters).fetchall()
