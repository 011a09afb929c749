import io
import json
from contextlib import suppress

import pytest
from django.core.management import CommandError, call_command

from approvals.models import Finding, Run

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.usefixtures("gateway")]


@pytest.fixture
def reconcile(tmp_path):
    def reconcile(content, *options, **streams):
        (path := tmp_path / "march.csv").write_text(content)
        days = "--from", "2026-03-01", "--to", "2026-03-31"
        command = "reconcile", "run", "transfer", *days, "--statement", str(path), "--json"
        call_command(*command, *options, **streams)

    return reconcile


def findings(reconcile, content, *options):
    with suppress(CommandError):  # A finding is open.
        reconcile(content, *options, stdout=(output := io.StringIO()), stderr=io.StringIO())
    return [
        (each["id"], each["amount_minor"]) for each in json.loads(output.getvalue())["findings"]
    ]


def test_a_question_names_its_answers_and_an_answer_is_remembered(reconcile):
    statement = "Booked;Amount (EUR)\n02/03/2026;5,00\n"
    with pytest.raises(CommandError, match="Answer with --map dates=dmy or --map dates=mdy"):
        reconcile(statement, "--map", "date=Booked")
    with pytest.raises(CommandError, match="Did you mean Booked"):
        reconcile(statement, "--map", "date=Boked")
    assert not Run.objects.exists()

    ((number, amount),) = findings(
        reconcile, statement, "--map", "date=Booked", "--map", "dates=dmy"
    )
    assert amount == 500
    assert findings(reconcile, statement) == [(number, 500)]


def test_two_identical_rows_are_two_findings_however_often_they_are_uploaded(reconcile):
    header, twice = "date,amount,currency\n", "2026-03-02,5.00,EUR\n" * 2
    first = findings(reconcile, header + twice)
    assert [amount for _, amount in first] == [500, 500]
    again = findings(reconcile, f"{header}2026-03-01,6.00,EUR\n{twice}")
    assert again[:2] == first
    assert Finding.objects.count() == 3


@pytest.mark.parametrize(("day", "is_said"), [("2025-03-02", True), ("2026-03-31", False)])
def test_a_file_of_another_period_is_pointed_out(reconcile, day, is_said):
    with suppress(CommandError):  # A finding is open.
        reconcile(f"date,amount EUR\n{day},5\n", stderr=(said := io.StringIO()))
    assert ("No record is dated within the period" in said.getvalue()) is is_said


def test_a_bad_row_is_named_and_nothing_is_run(reconcile):
    with pytest.raises(CommandError, match='Row 3: "soon" under date is not a date'):
        reconcile("date,amount EUR\n2026-03-02,5\nsoon,6\n")
    assert not Run.objects.exists()


def test_it_warns_of_rows_that_the_period_does_not_cover(reconcile):
    with suppress(CommandError):  # A finding is open.
        reconcile("date,amount EUR\n2026-03-02,5\n2026-04-01,6\n", stderr=(said := io.StringIO()))
    assert "2026-03-02 to 2026-04-01, beyond the period" in said.getvalue()
