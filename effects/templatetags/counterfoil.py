"""The filters and tags that every page is written with. See docs/contributing.md."""

import re
from datetime import UTC, datetime
from itertools import groupby
from operator import itemgetter
from typing import Any

from django import template
from django.contrib.messages import get_messages
from django.core.paginator import Page
from django.forms import BaseForm, BoundField
from django.template import Context
from django.template.defaulttags import CsrfTokenNode
from django.urls import get_script_prefix
from django.utils import timezone
from django.utils.html import conditional_escape, escape, format_html
from django.utils.safestring import SafeString, mark_safe

from effects import text
from effects.money import format_money
from effects.web import navigation, unrecorded

register = template.Library()

# The tone of each status of an operation, then of a plan. Amber and red ask for attention.
STATUS_TONES = {
    "prepared": "info",
    "dispatched": "info",
    "outcome_unknown": "warn",
    "reconciling": "warn",
    "quarantined": "bad",
    "confirmed": "good",
    "rejected": "stop",
    "awaiting_approval": "wait",
    "approved": "info",
    "in_progress": "info",
    "unknown": "warn",
    "applied": "good",
    "not_applied": "stop",
    "denied": "stop",
    "declined": "stop",
    "expired": "neutral",
    "withdrawn": "neutral",
    "superseded": "neutral",
    "undone": "stop",
    "partly_applied": "bad",
}
# The ledger's names for states that plans have too. Pages use the plan's word for both.
_STATUS_WORDS = {
    "confirmed": "Applied",
    "rejected": "Not applied",
    "outcome_unknown": "Unknown",
    "reconciling": "Unknown",
    "dispatched": "In progress",
}
# A time as `text.in_utc` writes it.
_TIME_IN_TEXT = re.compile(r"\b\d\d? [A-Z][a-z]{2} \d{4}, \d\d:\d\d(:\d\d)? UTC\b")
_MESSAGE_TONES = {"success": "good", "warning": "warn", "error": "bad"}
# In one text. Later escapes have no mark, so that a page stays in proportion to its plan.
MAX_MARKS = 1_000
_NOTHING = "\N{EM DASH}"


@register.filter
def untrusted(value: object) -> SafeString:
    """Render one line of untrusted text, so it cannot hide characters or reorder its neighbours."""
    return format_html('<bdi class="untrusted">{}</bdi>', marked(value, multiline=False))


@register.filter
def untrusted_lines(value: object) -> SafeString:
    return format_html('<bdi class="untrusted lines">{}</bdi>', marked(value, multiline=True))


@register.filter
def visible(value: object) -> str:
    """Escape untrusted text for a title, an option or an attribute, where markup cannot go."""
    return text.visible(str(value))


def marked(value: object, *, multiline: bool) -> SafeString:
    """Escape markup, and mark each run of hidden characters.

    The mark tells an escape from the same six characters typed out.
    """
    html, marks = [], 0
    for is_escape, run in groupby(text.pieces(str(value), multiline=multiline), itemgetter(1)):
        shown = escape("".join(piece for piece, _ in run))
        marks += is_escape
        html.append(
            f'<mark class="escape">{shown}</mark>' if is_escape and marks <= MAX_MARKS else shown
        )
    return mark_safe("".join(html))


@register.filter
def money(amount_minor: int | str | None, currency: str) -> str:
    if amount_minor is None or amount_minor == "":
        return _NOTHING
    amount = format_money(int(amount_minor), currency or "")
    return format_html('<span class="money" dir="ltr">{}</span>', amount)


@register.filter
def when(moment: datetime | None, precision: str = "minutes") -> str:
    """Render a time in UTC, which JavaScript rewrites in the reader's zone. Takes "seconds" too."""
    if not moment:
        return _NOTHING
    return _time(moment, format_html('data-local="{}"', precision), text.in_utc(moment, precision))


@register.filter
def with_times(sentence: str) -> SafeString:
    """Render the times in one of Counterfoil's own sentences as `when` does."""

    def marked(found: re.Match[str]) -> str:
        clock, precision = ("%H:%M:%S", "seconds") if found[1] else ("%H:%M", "minutes")
        try:
            moment = datetime.strptime(found[0], f"%d %b %Y, {clock} UTC").replace(tzinfo=UTC)
        except ValueError:
            return found[0]
        return when(moment, precision)

    return mark_safe(_TIME_IN_TEXT.sub(marked, conditional_escape(sentence)))


@register.filter
def time_left(deadline: datetime | None) -> str:
    if not deadline:
        return _NOTHING
    # Not the ledger's clock: on PostgreSQL that would be a query for every row of a list.
    # The script counts on from the server's figure, so a wrong clock in the browser is harmless.
    seconds = int(deadline.timestamp() - timezone.now().timestamp())
    words = f"{_duration(seconds)} left" if seconds > 0 else "no time left"
    return _time(deadline, format_html('data-left="{}"', seconds), words)


@register.filter
def age(moment: datetime | None) -> str:
    if not moment:
        return _NOTHING
    seconds = max(0, int(timezone.now().timestamp() - moment.timestamp()))
    return _time(moment, format_html('data-age="{}"', seconds), f"{_duration(seconds)} ago")


def _time(moment: datetime, behaviour: SafeString, words: str) -> SafeString:
    return format_html(
        '<time datetime="{}" title="{}" {}>{}</time>',
        moment.astimezone(UTC).isoformat(timespec="seconds"),
        text.in_utc(moment, "seconds"),
        behaviour,
        words,
    )


@register.filter
def duration(seconds: float | str | None) -> str:
    return _NOTHING if seconds is None or seconds == "" else _duration(int(seconds))


def _duration(seconds: int) -> str:
    """Write the two largest units, rounded down. counterfoil.js writes the same."""
    minutes, seconds = divmod(seconds, 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = [(days, "d"), (hours, "h"), (minutes, "min"), (seconds, "s")]
    first = next((index for index, (count, _) in enumerate(parts) if count), 3)
    # Seconds that tick in every row of a list distract, so they show only when time is short.
    shown = parts[first : first + (1 if first == 2 and minutes >= 10 else 2)]
    return " ".join(f"{count} {unit}" for count, unit in shown if count) or "0 s"


@register.filter
def tone(status: str) -> str:
    return STATUS_TONES.get(status, "neutral")


@register.simple_tag
def status_badge(status: str) -> SafeString:
    markup = '<span class="badge {}" data-status="{}">{}</span>'
    words = _STATUS_WORDS.get(status) or status.replace("_", " ").capitalize()
    return format_html(markup, tone(status), status, words)


@register.inclusion_tag("effects/_field.html")
def field(bound_field: BoundField) -> dict[str, Any]:
    return {"field": bound_field}


@register.inclusion_tag("effects/_form.html")
def form_fields(form: BaseForm) -> dict[str, Any]:
    return {"form": form}


@register.inclusion_tag("effects/_paging.html", takes_context=True)
def paging(context: Context, page: "Page[Any]", parameter: str = "page") -> dict[str, Any]:
    """Render links to the neighbouring pages, keeping the rest of the query string."""
    query = context.request.GET.copy()  # type: ignore[attr-defined]

    def link(number: int) -> str:
        query[parameter] = str(number)
        return f"?{query.urlencode()}"

    return {
        "summary": f"{page.start_index():,} to {page.end_index():,} of {page.paginator.count:,}",
        "previous": link(page.number - 1) if page.has_previous() else None,
        "next": link(page.number + 1) if page.has_next() else None,
    }


# The tags below read the request from the context itself, not from a context processor,
# which a host project may not have.


@register.simple_tag(takes_context=True)
def home_url(context: Context) -> str:
    request = getattr(context, "request", None)
    return navigation.home_url(request.user) if request else get_script_prefix()


@register.simple_tag(takes_context=True)
def csrf_token(context: Context) -> str:
    """Replace Django's tag, so that every form also names its author. See `web.unrecorded`."""
    token, request = CsrfTokenNode().render(context), getattr(context, "request", None)
    if request is None or not request.user.is_authenticated:
        return token
    markup = '{}<input type="hidden" name="{}" value="{}">'
    return format_html(markup, token, unrecorded.AUTHOR_FIELD, unrecorded.sign_author(request))


@register.inclusion_tag("effects/_unrecorded.html", takes_context=True)
def unrecorded_form(context: Context) -> dict[str, Any]:
    form = getattr(getattr(context, "request", None), "unrecorded", None)
    return {"form": form, "fields": form and list(form.fields.items())}


@register.inclusion_tag("effects/_masthead.html", takes_context=True)
def masthead(context: Context) -> dict[str, Any]:
    request = getattr(context, "request", None)
    if request is None or not request.user.is_authenticated:
        return {}
    links = navigation.links(request.user)
    within = [link.url for link in links if request.path.startswith(link.url)]
    current = max(within, key=len, default=None)
    # The page at the root contains every path, but is the current one only at its own.
    if current != request.path and current == get_script_prefix():
        current = None
    return {
        "username": request.user.get_username(),
        "home": navigation.home_url(request.user),
        "links": links,
        "current": current,
        "account_links": navigation.links(request.user, "account"),
        "sign_out_links": navigation.links(request.user, "sign_out"),
    }


@register.inclusion_tag("effects/_messages.html", takes_context=True)
def flash_messages(context: Context) -> dict[str, Any]:
    request = getattr(context, "request", None)
    messages = get_messages(request) if request else []
    return {"notices": [(_MESSAGE_TONES.get(m.level_tag, "info"), m.message) for m in messages]}
