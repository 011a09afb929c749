import io
import json

import pytest
from django.core.management import CommandError, call_command
from django.db import IntegrityError

from approvals.models import Finding, Period, Run, RunRecord
from approvals.reconciliation import leases, runs, steps
from approvals.site.metrics import GatewayCollector
from effects.errors import InvalidInput, Refused
from effects.web.roles import Role
from tests import racing
from tests.approvals.reconciliation.books import JANUARY, found, row


def start(**options):
    return runs.start("pay", *JANUARY, actor="olga", **options)


def reconcile(*arguments):
    """Returns what it printed, and why it exited with 1 if it did."""
    output = io.StringIO()
    try:
        call_command("reconcile", *map(str, arguments), stdout=output)
    except CommandError as error:
        return output.getvalue(), str(error)
    return output.getvalue(), None


def test_a_worker_carries_out_a_statement_that_a_page_has_queued(books):
    books.pay("one")
    run = start(statement=runs.Statement("bank.csv", iter([row("A", invoice="one"), row("B")])))
    assert (run.status, found(run)) == ("queued", [])

    books.gateway.work()

    run.refresh_from_db()
    assert (run.complete, run.matched, found(run)) == (
        True,
        1,
        [("only_at_destination", None, "B")],
    )
    with pytest.raises(IntegrityError, match="is history"):
        Finding.objects.update(amount_minor=1)


def test_a_statement_with_a_bad_last_row_records_nothing(books):
    def rows():
        yield from map(row, map(str, range(1000)))
        raise InvalidInput("Row 1001 cannot be read.")

    with pytest.raises(InvalidInput, match="Row 1001"):
        start(statement=runs.Statement("bank.csv", rows()))
    assert not (Period.objects.exists() or RunRecord.objects.exists())


def test_two_runs_at_once_add_a_finding_once(books, monkeypatch):
    monkeypatch.setattr(runs, "WAIT_SECONDS", 0.01)
    books.bank.write("by hand")

    both = racing.together(books.run, books.run)

    assert [run.complete for run in both] == [True, True]
    assert Finding.objects.count() == 1


def test_a_silent_run_is_ended_and_can_then_write_nothing(books):
    books.bank.write("by hand")
    silent, waiting = start(), start()
    assert leases.claim(silent)
    books.gateway.work()
    assert Run.objects.get(id=waiting.pk).status == "queued"

    books.clock.advance(leases.LEASE.total_seconds())
    books.gateway.work()
    with pytest.raises(Refused, match="silent for too long"):
        steps.carry_out(silent)

    assert [run.status for run in Run.objects.order_by("id")] == ["incomplete", "complete"]
    assert {each.run_id for each in RunRecord.objects.all()} == {waiting.pk}


def test_an_interrupted_run_is_incomplete(books):
    def interrupt():
        raise KeyboardInterrupt

    books.bank.while_listing = interrupt
    with pytest.raises(KeyboardInterrupt):
        books.run()
    assert Run.objects.get().problem == "The run did not finish. It was interrupted."


def test_the_worker_runs_two_months_at_its_interval_and_tells_of_new_findings_once(
    books, settings, webhook, slack, mail_server
):
    settings.COUNTERFOIL_RECONCILE_SECONDS = 3600
    operator = books.gateway.person("olga", Role.OPERATOR)
    operator.email = "olga@example.com"
    operator.save()
    books.bank.write("one"), books.bank.write("two")

    for seconds in (0, 3599, 1):
        books.clock.advance(seconds)
        books.gateway.work()

    months = ["pay, 2030-12-01 to 2030-12-31", "pay, 2031-01-01 to 2031-01-31"]
    assert [str(run.period) for run in Run.objects.order_by("id")] == months * 2
    [event] = [json.loads(each.body) for each in webhook.taken]
    assert event["data"]["new_findings"] == {"only_at_destination": 2}
    assert (len(slack.taken), mail_server.told("Reconciliation has 2 new")) == (1, ["olga"])
    [metric] = [each for each in GatewayCollector().collect() if "findings" in each.name]
    assert {s.labels["kind"]: s.value for s in metric.samples if s.value} == {
        "only_at_destination": 2
    }


def test_the_command_exits_with_1_until_the_finding_is_explained(books):
    run = ("run", "pay", "--from=2031-01-01", "--to=2031-01-31")
    books.pay("one")
    books.bank.write("by hand", id="P-\x1b[2J")

    text, why = reconcile(*run)
    assert (why, "\x1b" in text) == ("1 finding is still open.", False)
    assert "Ledger EUR 10.00, destination EUR 20.00, difference EUR 10.00." in text

    reconcile("explain", Finding.objects.get().pk, "--reason=By hand.")
    text, why = reconcile(*run, "--json")
    result = json.loads(text)
    [finding] = result["findings"]
    assert (why, result["matched"], finding["kind"]) == (None, 1, "only_at_destination")
    assert (finding["operation_id"], finding["record_id"]) == (None, "P-\x1b[2J")
    assert result["digest"] in reconcile("sign-off", result["run"])[0]


def test_the_command_names_what_is_wrong_with_its_arguments(books):
    def why(action, first_day="2031-01-01"):
        return reconcile("run", action, f"--from={first_day}", "--to=2031-01-31")[1]

    assert "is not registered" in why("nothing")
    assert "Give a statement" in why("transfer")
    assert "before its first" in why("pay", "2031-02-01")
    assert "at most 366 days" in why("pay", "2029-01-01")
    assert "must be a day" in why("pay", "January")
    assert reconcile("explain", 10**30, "--reason=x")[1] == f"There is no finding {10**30}."
