"""The pages that answer a form: who is redirected to them, and how long they hold."""

import re

import pytest
from django.contrib.sessions.models import Session

from approvals.administration import people
from approvals.lifecycle import decide
from effects.web import post_redirect
from tests.approvals.web.reading import words

HTML = {"Accept": "text/html"}


@pytest.fixture
def browser(approver):
    approver.defaults["HTTP_ACCEPT"] = "text/html"
    return approver


def author(page):
    return {"form_author": re.search(r'name="form_author" value="(.+?)"', page.text)[1]}


def amend(browser, plan, amount):
    """Send the form as its page does, and return the address of the answer once it is shown."""
    url = plan.get_absolute_url() + "amend/"
    fields = {"digest": plan.digest, "argument-amount_minor": amount, **author(browser.get(url))}
    here = browser.post(url, fields)["Location"]
    assert amount in browser.get(here).text
    return here


def test_a_program_that_accepts_html_reads_the_answer_to_its_own_post(gateway, approver, paid):
    paid()
    plan = gateway.propose()
    url, batch = plan.get_absolute_url(), {"plan": f"{plan.id} {plan.digest}"}
    for path, fields, status in [
        (url, {"decision": "approve", "digest": "0" * 64}, 409),
        (url, {"decision": "decline", "digest": plan.digest}, 422),
        (url + "amend/", {"digest": plan.digest, "argument-amount_minor": "7000"}, 200),
        ("/plans/approve/", batch, 200),
        ("/plans/approve/", batch | {"decision": "approve"}, 200),
    ]:
        assert approver.post(path, fields, headers=HTML).status_code == status


def test_edits_that_were_refused_outlive_a_reload(gateway, browser):
    page = browser.get(amend(browser, gateway.propose(), "seven thousand"))
    assert (page.status_code, "seven thousand" in page.text) == (422, True)


def test_a_preview_ends_with_its_plan(gateway, browser):
    here = amend(browser, plan := gateway.propose(), "7,000.00")
    assert "Make the new plan" in words(browser.get(here))
    decide.decline(plan.id, gateway.approver, plan.digest, reason="No")
    text = words(browser.get(here))
    assert ("it is declined" in text, "Make the new plan" in text) == (True, False)


def test_a_preview_ends_with_the_right_to_read_its_plan(gateway, browser):
    here = amend(browser, gateway.propose(), "7,000.00")
    people.set_membership(gateway.approver, roles=[], groups=[], actor="test")
    assert browser.get(here).status_code == 403


def test_a_preview_that_is_no_longer_kept_says_so(gateway, browser):
    plan = gateway.propose()
    first, *_, last = (
        amend(browser, plan, f"7,00{number}.00") for number in range(post_redirect.MAX_PAGES + 1)
    )
    assert "no longer kept" in words(browser.get(first))
    assert "no longer kept" not in words(browser.get(last))


def test_another_form_of_the_page_is_not_taken_for_an_amendment(gateway, browser):
    url = (plan := gateway.propose()).get_absolute_url() + "amend/"
    fields = author(browser.get(url))
    Session.objects.all().delete()
    browser.post("/desk/resume/", fields, headers={"Referer": f"http://testserver{url}"})
    browser.force_login(gateway.approver)
    page = browser.get(url)
    assert "That was not recorded" in words(page)
    assert f'name="digest" value="{plan.digest}"' in page.text
