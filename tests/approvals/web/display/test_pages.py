"""One renderer draws a plan wherever it is shown, at a cost in proportion to the plan."""

import cProfile
import pstats

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from approvals.lifecycle import amendments
from approvals.web import display
from effects.web.roles import Role
from tests.approvals.web.reading import warnings, words
from tests.fixtures.displays import GOODS, lines_of

pytestmark = pytest.mark.django_db(transaction=True)


def test_the_plan_page_the_desk_and_the_auditors_story_draw_it_alike(scenes, gateway, client):
    plan = scenes.order()
    gateway.approve(plan)
    gateway.work()
    client.force_login(gateway.person("auditor", Role.AUDITOR))
    urls = [
        plan.get_absolute_url(),
        reverse("effects:operation", args=[plan.id]),
        reverse("approvals:audit_story", args=[plan.agent_id, plan.operation_id]),
    ]
    drawn = display.contents(plan).arguments
    assert "EUR 1,899.00" in drawn
    assert [drawn in client.get(url).text for url in urls] == [True] * 3


def test_a_batch_draws_it_alike(scenes, approver):
    plan = scenes.edit()
    chosen = {"plan": f"{plan.id} {plan.digest}"}
    page = approver.post(reverse("approvals:approve_several"), chosen, follow=True)
    assert display.contents(plan).arguments in page.text


def test_dangerous_and_unread_sql_are_warnings_in_the_inbox_and_on_the_page(scenes, approver):
    migration, unread = scenes.migration(), scenes.propose("tool", sql="CALL purge()")
    scenes.propose("tool", sql="DELETE FROM invoices WHERE id = 7")
    page = approver.get(migration.get_absolute_url())
    assert warnings(page) == ["sql_dangerous"]
    assert "DELETE on invoices without WHERE: every row (statement 7 of sql)" in words(page)
    assert warnings(approver.get(unread.get_absolute_url())) == ["sql_not_understood"]
    assert sorted(warnings(approver.get("/"))) == ["sql_dangerous", "sql_not_understood"]


def test_an_amended_plan_says_who_changed_what_and_why(scenes, gateway, approver):
    plan = scenes.propose("order", "Twelve cables.", **scenes.order().document.arguments)
    goods = [(*each[:3], 1_290) if each[0] == "CB-05" else each for each in GOODS]
    arguments = plan.document.arguments | {"lines": lines_of(goods)}
    new = amendments.amend(plan.id, gateway.approver, plan.digest, arguments, reason="Not gold.")
    page = words(approver.get(new.get_absolute_url()))
    assert "What approver changed in the earlier plan, and why Not gold." in page
    assert "Before: EUR 1,290.00 After: EUR 12.90" in page
    assert "written before the amendment, and may not fit this plan. Twelve cables." in page


def cost(client, plan):
    """Count a page's queries, function calls and bytes. None depends on the machine's speed."""
    client.get(plan.get_absolute_url())
    with CaptureQueriesContext(connection) as queries, cProfile.Profile() as profile:
        page = client.get(plan.get_absolute_url())
    return len(queries), pstats.Stats(profile).total_calls, len(page.content)


@pytest.mark.extended
def test_ten_times_the_lines_cost_no_more_queries_and_at_most_ten_times_the_rest(scenes, approver):
    few, many = (
        cost(approver, scenes.order([(f"S{n}", "Part", 2, 150) for n in range(count)]))
        for count in (300, 3_000)
    )
    assert many[0] == few[0]
    assert few[1] < many[1] <= 10 * few[1]
    assert few[2] < many[2] <= 10 * few[2]
