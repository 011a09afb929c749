"""Showing and serving a plan's attachments. Each is checked against its digest every time."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from django.contrib.auth.models import User
from django.http import Http404, HttpRequest, HttpResponse
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_safe

from approvals.errors import PlanAltered
from approvals.files import attachments, previews
from approvals.models import Plan
from approvals.outbound import reads
from approvals.web.plan.views import plan_view
from effects import interface
from effects.text import visible
from effects.web.errors import error_page

MAX_PAGES = 20
#: With these, a browser that is led to display a file anyway runs none of it, and loads nothing.
_HEADERS = {
    # A browser's own page around a picture is laid out with inline styles.
    "Content-Security-Policy": (
        "sandbox; default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
}


@dataclass(frozen=True)
class Shown:
    """What a page says of one attachment."""

    name: str
    sha256: str
    fault: str
    size: int = 0
    media_type: str | None = None
    pages: int | None = 0

    @property
    def is_pdf(self) -> bool:
        return self.media_type == previews.PDF

    @property
    def page_numbers(self) -> range:
        return range(1, min(1 if self.pages is None else self.pages, MAX_PAGES) + 1)


def listed(plan: Plan) -> list[dict[str, str]]:
    """List the attachments without reading their files. An altered plan has none to trust."""
    try:
        return plan.document.attachments
    except PlanAltered:
        return []


def shown(plan: Plan) -> list[Shown]:
    if not (entries := listed(plan)):
        return []
    stored = attachments.load(plan.agent_id, (each["sha256"] for each in entries))
    return [_shown(plan, each, stored.get(each["sha256"])) for each in entries]


@plan_view
@require_safe
def serve(
    request: HttpRequest, plan: Plan, person: User, number: int, page: int | None = None
) -> HttpResponse:
    """Serve an attachment, or a picture of one of its pages. Both are counted from 1."""
    entries = listed(plan)
    if not 1 <= number <= len(entries):
        raise Http404
    entry = entries[number - 1]
    stored = attachments.load(plan.agent_id, [entry["sha256"]]).get(entry["sha256"])
    file = _shown(plan, entry, stored)
    if file.fault or stored is None:
        advice = f"{file.fault} An incident has been raised for the operators."
        return error_page(request, 409, "This file cannot be trusted", advice)
    if page is None:
        return _original(file, stored.content)
    if not (file.is_pdf and page in file.page_numbers):
        raise Http404
    reads.release_connection()
    try:
        return HttpResponse(previews.draw_page(stored.content, page), "image/png", headers=_HEADERS)
    except (previews.Busy, previews.Undecodable) as error:
        status = 503 if isinstance(error, previews.Busy) else 422
        advice = f"{error} Download the file from the plan's page instead."
        return error_page(request, status, "This page cannot be shown", advice)


def _shown(plan: Plan, entry: Mapping[str, str], stored: attachments.Stored | None) -> Shown:
    name, sha256 = entry["name"], entry["sha256"]
    if (fault := attachments.fault(entry, stored)) or stored is None:
        interface.raise_incident(plan.id, PlanAltered.code, fault)
        return Shown(name, sha256, fault)
    kind = previews.media_type(stored.content)
    return Shown(name, sha256, "", len(stored.content), kind, stored.pages if kind else 0)


def _original(file: Shown, content: bytes) -> HttpResponse:
    """Only a picture is displayed. Everything else is a download."""
    kind = file.media_type if file.page_numbers else None
    name = re.sub(r"[/\\]", "_", visible(file.name))
    disposition = content_disposition_header(kind is None or file.is_pdf, name)
    headers = _HEADERS | {"Content-Disposition": str(disposition)}
    return HttpResponse(content, kind or "application/octet-stream", headers=headers)
