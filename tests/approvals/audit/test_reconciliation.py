from datetime import timedelta

import pytest

from approvals.audit import verification
from effects.web.roles import Role
from tests.approvals.audit.scenes import (
    export,
    problems,
    records_of,
    signed_again,
    sql,
    tampering,
    verify_bundle,
)
from tests.approvals.audit.test_pages import table
from tests.approvals.web.reconciliation.month import Month

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def signed(gateway):
    return Month(gateway).close()


def test_a_sign_off_is_in_every_bundle_of_its_days(signed):
    day = signed.period.first_day
    for scope in ({}, {"since": day, "until": day}):
        report = verify_bundle(export(**scope))
        assert problems(report) == []
        assert any(
            "operator signed off" in each and signed.digest in each for each in report.proved
        )
        assert (report.counts["finding"], report.counts["correction"]) == (5, 1)
    assert verify_bundle(export(since=day + timedelta(days=1))).sign_offs == []
    one = verify_bundle(export(operation="bot/refused"))
    assert (problems(one), one.sign_offs, one.counts["correction"]) == ([], [], 1)


def test_the_auditors_list_and_csv_show_a_correction(signed, gateway, client):
    client.force_login(gateway.person("auditor", Role.AUDITOR))
    assert client.get("/audit/").text.count("Corrected") == 1
    (row,) = table(client, operation="refused")
    assert (row["status"], row["correction"]) == ("not_applied", "applied")


def test_a_bundle_without_the_records_that_were_signed_off_does_not_verify(signed):
    without = [each for each in records_of(export()) if each["record"] != "records"]
    assert "do not match the digest" in problems(verify_bundle(signed_again(without)))[0]


def test_a_changed_row_of_reconciliation_is_reported(signed):
    changes = {
        "UPDATE approvals_runrecord SET amount_minor = 1": "do not match the digest",
        "UPDATE approvals_signoff SET actor = 'other'": "sign-off 1: Its actor",
        "UPDATE approvals_correction SET outcome = 'not_applied'": "Its outcome",
        "UPDATE approvals_finding SET status = 'gone' WHERE kind = 'different'": "Its status",
    }
    for statement, words in changes.items():
        assert words not in str(problems(verification.of_database()))
        with tampering():
            sql(statement)
        assert words in str(problems(verification.of_database()))
