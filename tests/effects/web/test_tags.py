import re
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import pytest
from django.core.paginator import Paginator
from django.template import Context, RequestContext, Template
from django.utils.html import strip_tags
from django.utils.safestring import mark_safe

from effects.contracts import EffectStatus
from effects.templatetags.counterfoil import STATUS_TONES
from tests.effects.web.people import person
from tests.effects.web.urls import SampleForm

NOW = datetime(2030, 1, 2, 3, 4, 5, tzinfo=UTC)


def render(source, **context):
    return Template("{% load counterfoil %}" + source).render(Context(context))


@pytest.mark.parametrize("name", ["untrusted", "untrusted_lines", "visible"])
def test_untrusted_text_is_never_markup_even_if_marked_safe(name):
    html = render("{{ text|" + name + " }}", text=mark_safe("<b>\u202e"))
    assert strip_tags(html) == r"&lt;b&gt;\u202E"


def test_an_escape_is_marked_and_the_same_characters_typed_out_are_not():
    assert "<mark" in render("{{ text|untrusted }}", text="\u202e")
    assert "<mark" not in render("{{ text|untrusted }}", text=r"\u202E")


@pytest.mark.parametrize(
    ("expression", "value", "shown"),
    [
        ("money:'EUR'", 1_250_000, "EUR 12,500.00"),
        ("money:'EUR'", 0, "EUR 0.00"),
        ("money:'EUR'", None, "—"),
        ("money:'<b>'", 1, "&lt;b&gt; 1 minor units"),
        ("when", NOW.astimezone(timezone(timedelta(hours=9))), "2 Jan 2030, 03:04 UTC"),
        ("when:'seconds'", NOW, "2 Jan 2030, 03:04:05 UTC"),
        ("when", None, "—"),
        ("time_left", NOW + timedelta(seconds=90), "1 min 30 s left"),
        ("time_left", NOW + timedelta(days=1, minutes=5), "1 d left"),
        ("time_left", NOW, "no time left"),
        ("age", NOW - timedelta(minutes=12, seconds=5), "12 min ago"),
        ("age", NOW + timedelta(seconds=3), "0 s ago"),
        ("duration", 11_100.5, "3 h 5 min"),
    ],
)
def test_a_value_is_shown_in_words(expression, value, shown, monkeypatch):
    monkeypatch.setattr("django.utils.timezone.now", lambda: NOW)
    assert strip_tags(render("{{ value|" + expression + " }}", value=value)) == shown


def test_every_status_of_the_ledger_has_a_tone_and_words():
    assert set(EffectStatus) <= set(STATUS_TONES)
    badge = render("{% status_badge status %}", status=EffectStatus.OUTCOME_UNKNOWN)
    assert badge == '<span class="badge warn" data-status="outcome_unknown">Unknown</span>'


def test_paging_keeps_the_search(rf):
    context = RequestContext(rf.get("/?q=a%26b&page=2"), {"page": Paginator(range(25), 10).page(2)})
    html = Template("{% load counterfoil %}{% paging page %}").render(context)
    assert "11 to 20 of 25" in html
    assert re.findall('href="(.*?)"', html) == ["?q=a%26b&amp;page=1", "?q=a%26b&amp;page=3"]


def test_every_error_is_shown_and_tied_to_its_field():
    html = render("{% form_fields form %}", form=SampleForm({}))
    assert html.count("This field is required.") == 4
    described_by = " ".join(re.findall('aria-describedby="(.*?)"', html)).split()
    assert {"id_reason_helptext", "id_reason_error", "id_scope_error"} <= set(described_by)
    assert set(described_by) <= set(re.findall(' id="(.*?)"', html))


@pytest.mark.django_db
@pytest.mark.parametrize(("count", "shown"), [(0, "No orders yet"), (51, "EUR 12,500.00")])
def test_the_documented_skeleton_renders(rf, count, shown):
    manual = (Path(__file__).parents[3] / "docs/contributing.md").read_text(encoding="utf-8")
    skeleton = re.search("```django\n(.*?)```", manual, re.DOTALL)[1]
    order = {"supplier": "S", "amount_minor": 1_250_000, "currency": "EUR", "status": "applied"}
    request = rf.get("/")
    request.user = person("auditor")
    context = RequestContext(request, {"page": Paginator([order] * count, 50).page(1)})
    assert shown in Template(skeleton).render(context)


@pytest.mark.parametrize(
    ("ledger", "plan"), [("confirmed", "applied"), ("rejected", "not_applied")]
)
def test_the_desk_and_a_plan_have_one_word_for_a_state(ledger, plan):
    first, second = (render("{% status_badge it %}", it=each) for each in (ledger, plan))
    assert first.partition(">")[2] == second.partition(">")[2]


def test_a_time_in_a_sentence_is_written_as_any_other():
    sentence = "<b> until 2 Jan 2030, 03:04 UTC, not 31 Feb 2030, 03:04 UTC."
    alone = render("{{ it|when }}", it=datetime(2030, 1, 2, 3, 4, tzinfo=UTC))
    expected = f"&lt;b&gt; until {alone}, not 31 Feb 2030, 03:04 UTC."
    assert render("{{ it|with_times }}", it=sentence) == expected
