"""Every list and search, as addresses. Each shows as many rows in a short history as in a long."""

from datetime import timedelta
from functools import cache

from django.utils.http import urlencode

from approvals.models import Plan
from approvals.search.paging import Cursor

ADMIN = {
    "plans": "approvals/plan",
    "approvals": "approvals/approval",
    "permits": "approvals/permit",
    "operations": "effects/operation",
    "attempts": "effects/attempt",
    "events": "effects/event",
}
# The values in braces are those of one of the oldest plans.
LISTS = {
    "inbox": ("/", {}),
    "inbox, waiting": ("/", {"tab": "waiting"}),
    "inbox, waiting, searched": ("/", {"tab": "waiting", "q": "waiting-7", "agent": "agent-03"}),
    "inbox, decided": ("/", {"tab": "decided"}),
    "inbox, decided, rare word": ("/", {"tab": "decided", "q": "{invoice}"}),
    "inbox, all": ("/", {"tab": "all"}),
    "inbox, all, an old page": ("/", {"tab": "all", "older": "{cursor}"}),
    "inbox, all, common word": ("/", {"tab": "all", "q": "eur"}),
    "inbox, all, rare word": ("/", {"tab": "all", "q": "{invoice}"}),
    "inbox, all, digest": ("/", {"tab": "all", "q": "{digest}"}),
    "inbox, all, no match": ("/", {"tab": "all", "q": "marmalade"}),
    "inbox, all, no such amount": ("/", {"tab": "all", "q": "98,765.43"}),
    "inbox, all, agent and action": ("/", {"tab": "all", "agent": "agent-03", "action": "pay"}),
    "inbox, all, common status": ("/", {"tab": "all", "status": "declined"}),
    "inbox, all, rare status": ("/", {"tab": "all", "status": "expired"}),
    "overview": ("/overview/", {}),
    "audit": ("/audit/", {}),
    "audit, ID": ("/audit/", {"operation": "{operation}"}),
    "audit, reference": ("/audit/", {"operation": "{reference}"}),
    "audit, person": ("/audit/", {"person": "approver"}),
    "audit, no such person": ("/audit/", {"person": "nobody"}),
    "audit, agent": ("/audit/", {"agent": "AGENT-03"}),
    "audit, payee": ("/audit/", {"payee": "sup-4"}),
    "audit, no such payee": ("/audit/", {"payee": "acme"}),
    "audit, status": ("/audit/", {"status": "quarantined"}),
    "audit, no such currency": ("/audit/", {"currency": "USD"}),
    "audit, amounts": ("/audit/", {"currency": "EUR", "least": "1000", "most": "1100"}),
    "audit, no such amounts": ("/audit/", {"currency": "EUR", "least": "50000"}),
    "audit, old days": ("/audit/", {"until": "{day}"}),
    "audit, old days and agent": ("/audit/", {"until": "{day}", "agent": "agent-03"}),
    "people": ("/people/", {}),
    "a person": ("/people/{person}/", {}),
    "agents": ("/agents/", {}),
    "an agent": ("/agents/agent-03/", {}),
    "policy history": ("/policy/revisions/", {}),
    **{f"admin, {name}": (f"/admin/{path}/", {}) for name, path in ADMIN.items()},
    **{f"admin, {name}, ID": (f"/admin/{path}/", {"q": "{id}"}) for name, path in ADMIN.items()},
    "admin, plans, filtered": ("/admin/approvals/plan/", {"status__exact": "applied"}),
}


@cache
def address(name):
    number = 17  # A person approved it.
    plan = Plan.objects.get(id=f"agent-{number}/OLD-{10_000_000 + number}")
    later = plan.created_at + timedelta(days=200)
    values = {
        "id": plan.id,
        "operation": plan.operation_id,
        "invoice": plan.document.arguments["invoice"],
        "digest": plan.digest[:12],
        "reference": f"REF-{70_000_000 + number}",
        "person": plan.approvals.get().person_id,
        "cursor": Cursor(later),
        "day": later.date(),
    }
    path, query = LISTS[name]
    filled = {key: value.format(**values) for key, value in query.items()}
    return f"{path.format(**values)}?{urlencode(filled)}"


def names():
    return list(LISTS)
