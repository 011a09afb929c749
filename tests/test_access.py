"""Who gets in where: every route, by every kind of caller, against real records.

Each row names a request, and the status that each caller who gets in must receive. Everybody else
must be refused. No refusal and no GET may write anything.
"""

import re
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import timedelta

import pytest
from django.apps import apps
from django.contrib.admin.utils import quote
from django.contrib.auth.models import User
from django.db import connections, transaction
from django.test import Client
from django.urls import URLResolver, get_resolver, include, path, resolve
from django.utils import timezone
from django.utils.encoding import escape_uri_path

import approvals
from approvals.administration import agents, people, stand_ins
from approvals.audit import checkpoints
from approvals.lifecycle import admit
from approvals.models import Period, Plan
from approvals.sequences.propose import Step, Write, propose_sequence
from approvals.site.company import configuration
from approvals.web.policy.draft import key_of
from effects import events, interface
from effects.ledger import incidents
from effects.web.roles import Role
from erp_mock import seed
from erp_mock.demo import urls
from erp_mock.models import Capture, Invoice, PurchaseOrder, Receipt, Supplier
from tests.approvals.files.samples import attach
from tests.fixtures.passkeys import enrol

pytestmark = [pytest.mark.django_db(databases="__all__"), pytest.mark.urls(__name__)]

# The demo's routes are the site's and the playground. Company sign-in is there when it is set up.
urlpatterns = [path("", include("approvals.site.company.urls")), *urls.urlpatterns]

AGENT, OTHER_AGENT, SCRAPER = {"the plan's agent"}, {"another agent"}, {"metrics token"}
SIGNED_OUT = {"nobody", "deactivated"} | AGENT | OTHER_AGENT | SCRAPER
SUPERUSER, SUBJECT = {"superuser"}, {"subject"}
STAFF = {"staff", "staff auditor"} | SUPERUSER
DECIDERS = {"approver", "stand-in"}
OPERATORS = {"operator"} | SUPERUSER
AUDITORS = {"auditor", "staff auditor"} | SUPERUSER
ADMINS = {"admin"} | SUPERUSER
ANY_ROLE = {"approver"} | OPERATORS | AUDITORS | ADMINS
READERS = ANY_ROLE | DECIDERS | SUBJECT
SIGNED_IN = READERS | STAFF | {"no role"}
EVERYONE = SIGNED_IN | SIGNED_OUT
AGENTS = AGENT | OTHER_AGENT
EVERYDAY = {"nobody", "approver"} | AGENTS  # The everyday run has time for these callers alone.

SIGN_IN = "sent to sign in"
SESSION = re.compile("django_session|axes_accesslog")
REVIEWED = ("UPDATE approvals_plan ", 'UPDATE "approvals_sequence" ')
METRICS_TOKEN = "the-scrapers-own-token"


@dataclass
class Row:
    method: str
    url: str
    answers: dict
    data: dict = field(default_factory=dict)

    def expected(self, caller):
        for status, callers in self.answers.items():
            if caller in callers:
                return status
        if self.url.startswith(("/api/", "/mcp")):
            return 401
        if self.url.startswith("/admin/") and caller not in STAFF:
            return SIGN_IN  # Django's way. The admin's sign-in page then refuses them.
        return SIGN_IN if caller in SIGNED_OUT else 403


def page(url, callers, *, get=200, post=405, **data):
    """A route that lets the same callers in, whatever the method."""
    return [Row("GET", url, {get: callers}), Row("POST", url, {post: callers}, data)]


def button(url, callers, post=302, **data):
    return page(url, callers, get=405, post=post, **data)


PLAN, OPERATION = "/plans/bot/waiting/", "/api/v1/operations/waiting"
APPROVAL = {"decision": "approve", "digest": "{digest}"}
SEQUENCE_PAGE, SEQUENCE_APPROVAL = "/sequences/bot/pair/", APPROVAL | {"digest": "{pair}"}
AMENDMENT = {"step": "confirm", "digest": "{digest}", "argument-amount_minor": "9000"}
SELECTION = {"decision": "approve", "plan": "bot/waiting {digest}"}
PROPOSAL = {"action": "transfer", "arguments": {"payee": "SUP-1", "amount_minor": 1}}
PASSKEY = "/accounts/passkeys/{passkey}/"  # The approver's.
RULE = f"/policy/draft/rules/{key_of('Other transfers')}/"
PERIOD = "/reconciliation/periods/{period}/"
NOT_THE_OWNER = SIGNED_IN - {"approver"}
RECORDS = {
    "effects": "operation attempt event incident",
    "approvals": "plan approval permit policyrevision delegation",
    "erp_mock": "supplier invoice purchaseorder capture receipt",
}


def admin_pages():
    """Staff read the mock ERP, staff with a role read the rest, and nobody changes a record."""
    for app, models in RECORDS.items():
        readers = STAFF if app == "erp_mock" else STAFF & ANY_ROLE
        yield Row("GET", f"/admin/{app}/", {200: readers, 404: STAFF})
        yield Row("POST", f"/admin/{app}/", {200: readers, 404: STAFF})
        for model in models.split():
            listing = f"/admin/{app}/{model}/"
            record = f"{listing}{{{app}_{model}}}/"
            yield from page(listing, readers, post=200)
            yield from page(f"{record}history/", readers, post=200)
            yield from page(record, STAFF, get=302, post=302)
            yield Row("GET", f"{record}change/", {200: readers})
            yield Row("POST", f"{record}change/", {})
            yield from page(f"{record}delete/", set())
            yield from page(f"{listing}add/", set())


TABLE = [
    # Machines
    *page("/healthz", EVERYONE),
    *page("/healthz/worker", EVERYONE, get=503),
    Row("GET", "/metrics", {200: SCRAPER, 401: EVERYONE}),
    Row("POST", "/metrics", {405: EVERYONE}),
    # Agents
    Row("GET", OPERATION, {200: AGENT, 404: OTHER_AGENT}),
    Row("POST", OPERATION, {405: EVERYONE}),
    Row("PUT", "/api/v1/operations/new", {201: AGENTS}, PROPOSAL),
    Row("GET", f"{OPERATION}/withdraw", {405: EVERYONE}),
    Row("POST", f"{OPERATION}/withdraw", {200: AGENT, 404: OTHER_AGENT}),
    Row("GET", f"{OPERATION}/replies", {405: EVERYONE}),
    Row("POST", f"{OPERATION}/replies", {409: AGENT, 404: OTHER_AGENT}, {"text": "Unasked"}),
    Row("GET", "/api/v1/sequences/pair", {200: AGENT, 404: OTHER_AGENT}),
    Row("POST", "/api/v1/sequences/pair", {405: EVERYONE}),
    Row("GET", "/api/v1/sequences/pair/withdraw", {405: EVERYONE}),
    Row("POST", "/api/v1/sequences/pair/withdraw", {200: AGENT, 404: OTHER_AGENT}),
    Row("PUT", "/api/v1/sequences/new", {201: AGENTS}, {"steps": [{"id": "pay", **PROPOSAL}]}),
    Row("GET", "/api/v1/actions", {200: AGENTS}),
    Row("POST", "/api/v1/actions", {405: EVERYONE}),
    Row("GET", "/api/v1/reads/balance", {405: EVERYONE}),
    Row("POST", "/api/v1/reads/balance", {200: AGENTS}, {"arguments": {}}),
    Row("GET", "/api/v1/files", {405: EVERYONE}),
    Row("POST", "/api/v1/files", {201: AGENTS}, {"any": "bytes"}),
    Row("GET", "/mcp", {405: EVERYONE}),
    Row("POST", "/mcp", {200: AGENTS}, {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}),
    *page("/api/v1/openapi.json", EVERYONE),
    *page("/api/v1/", EVERYONE, get=404, post=404),
    *page("/api/v2/", EVERYONE, get=404, post=404),
    # One's own account
    *page("/accounts/login/", EVERYONE, post=200),
    *button("/accounts/logout/", EVERYONE, SIGN_IN),
    *page("/accounts/company/", EVERYONE, get=302),
    *page("/accounts/company/callback/", EVERYONE, get=403),
    *page("/accounts/password/", SIGNED_IN, post=200),
    *page("/accounts/reset/password/", EVERYONE, get=404, post=404),
    *page("/accounts/reset/passkeys/", EVERYONE, get=404, post=404),
    *page("/accounts/passkeys/", SIGNED_IN, post=422),
    *button("/accounts/passkeys/create/", SIGNED_IN),
    Row("GET", "/accounts/passkeys/challenge/", {405: SIGNED_IN}),
    Row("POST", "/accounts/passkeys/challenge/", {200: {"approver"}, 409: NOT_THE_OWNER}),
    Row("GET", f"{PASSKEY}rename/", {200: {"approver"}, 404: NOT_THE_OWNER}),
    Row("POST", f"{PASSKEY}rename/", {302: {"approver"}, 404: NOT_THE_OWNER}, {"name": "Key"}),
    Row("GET", f"{PASSKEY}remove/", {200: {"approver"}, 404: NOT_THE_OWNER}),
    Row("POST", f"{PASSKEY}remove/", {409: {"approver"}, 404: NOT_THE_OWNER}),
    Row("GET", f"{PASSKEY}remove/challenge/", {405: SIGNED_IN}),
    Row("POST", f"{PASSKEY}remove/challenge/", {200: {"approver"}, 404: NOT_THE_OWNER}),
    # Deciding. A 409 is a refusal that says why.
    Row("GET", "/", {200: DECIDERS, 302: SIGNED_IN}),
    Row("POST", "/", {405: SIGNED_IN}),
    Row("GET", PLAN, {200: READERS}),
    Row("POST", PLAN, {302: DECIDERS, 409: READERS}, APPROVAL),
    Row(
        "POST",
        PLAN,
        {302: DECIDERS, 409: READERS},
        APPROVAL | {"decision": "decline", "reason": "No."},
    ),
    Row("GET", SEQUENCE_PAGE, {200: READERS}),
    Row("POST", SEQUENCE_PAGE, {302: DECIDERS, 409: READERS}, SEQUENCE_APPROVAL),
    *page(f"{SEQUENCE_PAGE}live/", READERS),
    *page(f"{SEQUENCE_PAGE}facts/", READERS),
    *page(f"{SEQUENCE_PAGE}sequence.json", READERS),
    Row("GET", f"{SEQUENCE_PAGE}questions/", {200: READERS}),
    Row("POST", f"{SEQUENCE_PAGE}questions/", {302: DECIDERS, 409: READERS}, {"question": "Why?"}),
    Row("GET", f"{SEQUENCE_PAGE}challenge/", {405: SIGNED_IN}),
    Row(
        "POST", f"{SEQUENCE_PAGE}challenge/", {200: {"approver"}, 409: SIGNED_IN}, SEQUENCE_APPROVAL
    ),
    *page(f"{PLAN}live/", READERS),
    *page(f"{PLAN}facts/", READERS),
    *page(f"{PLAN}plan.json", READERS),
    *page(f"{PLAN}files/1/", READERS),
    *page(f"{PLAN}files/1/pages/2.png", READERS, get=404),
    Row("GET", f"{PLAN}amend/", {200: DECIDERS, 409: READERS}),
    Row("POST", f"{PLAN}amend/", {302: DECIDERS, 409: READERS}, AMENDMENT),
    Row("GET", f"{PLAN}questions/", {200: READERS}),
    Row("POST", f"{PLAN}questions/", {302: DECIDERS, 409: READERS}, {"question": "Why?"}),
    Row("GET", f"{PLAN}challenge/", {405: SIGNED_IN}),
    Row("POST", f"{PLAN}challenge/", {200: {"approver"}, 409: NOT_THE_OWNER}, APPROVAL),
    *page("/plans/approve/", DECIDERS, get=302, post=200, **SELECTION),
    Row("GET", "/plans/challenge/", {405: SIGNED_IN}),
    Row("POST", "/plans/challenge/", {200: {"approver"}, 409: NOT_THE_OWNER}, SELECTION),
    *page("/overview/", ANY_ROLE),
    # The desk
    *page("/desk/", OPERATORS | AUDITORS),
    Row("GET", "/desk/operations/bot/admitted", {200: OPERATORS | AUDITORS}),
    Row("POST", "/desk/operations/bot/admitted", {422: OPERATORS}),
    *page("/desk/selection/", OPERATORS, get=302, post=422),
    *page("/desk/batches/{batch}/", OPERATORS | AUDITORS),
    *button("/desk/pause/", OPERATORS, reason="Maintenance."),
    *button("/desk/resume/", OPERATORS),
    *button("/desk/end-rest/", OPERATORS, destination="erp.example.com"),
    *page("/desk/sending/", OPERATORS | AUDITORS),
    *page("/desk/banners/", EVERYONE),
    *button("/desk/incidents/{effects_incident}/acknowledge/", OPERATORS),
    # Reconciliation
    Row("GET", "/reconciliation/", {200: OPERATORS | AUDITORS}),
    Row("POST", "/reconciliation/", {422: OPERATORS}),
    Row("GET", PERIOD, {200: OPERATORS | AUDITORS}),
    Row("POST", PERIOD, {302: OPERATORS}, {"finding": "{finding}", "explanation": "Known."}),
    *page(f"{PERIOD}progress/", OPERATORS | AUDITORS),
    *page(f"{PERIOD}findings.csv", OPERATORS | AUDITORS),
    *page(PERIOD + "findings/{finding}/correct/", OPERATORS, post=422),
    *page("/reconciliation/sign-offs/{sign_off}/records.jsonl", OPERATORS | AUDITORS),
    # Statements
    *page("/statements/", OPERATORS, post=422),
    *page("/statements/0/", OPERATORS, get=302, post=302),
    # The audit
    *page("/audit/", AUDITORS),
    *page("/audit/plans.csv", AUDITORS),
    *page("/audit/evidence/", AUDITORS),
    *page("/audit/evidence/checkpoint-1.json", AUDITORS),
    *page("/audit/plans/bot/admitted/", AUDITORS),
    *page("/audit/plans/bot/admitted/bundle", AUDITORS),
    # Administration. A 422 is the form again, since nothing was filled in.
    *page("/policy/", ADMINS),
    *page("/policy/edit/", ADMINS, post=422),
    *page("/policy/revisions/", ADMINS),
    *page("/policy/revisions/1/", ADMINS),
    *page("/policy/revisions/1/edit/", ADMINS, post=422),
    *page("/policy/try/", ADMINS, post=200),
    *page("/policy/draft/", ADMINS),
    *page("/policy/draft/text/", ADMINS),
    *page("/policy/draft/review/", ADMINS, get=302, post=302),
    *button("/policy/draft/rearrange/", ADMINS),
    *page("/policy/draft/administration/", ADMINS, post=422),
    # A 409 is the form again, since the request does not say which version of it was shown.
    *page("/policy/draft/rules/add/", ADMINS, post=409),
    *page(RULE, ADMINS, post=409),
    *page(f"{RULE}stages/add/", ADMINS, post=409),
    *page(f"{RULE}stages/gone/", ADMINS, get=302, post=409),
    *page("/policy/draft/caps/add/", ADMINS, post=409),
    *page("/policy/draft/caps/gone/", ADMINS, get=302, post=409),
    *page("/agents/", ADMINS),
    *page(
        "/agents/_add/", ADMINS, post=200, name="new", subject="{person}", actions="*", zone="UTC"
    ),
    *page("/agents/bot/", ADMINS),
    *page("/agents/bot/delegate/", ADMINS, post=422),
    *page("/agents/bot/rotate/", ADMINS, post=422),
    *page("/agents/bot/token/", ADMINS, post=409),
    *page("/agents/bot/suspend/", ADMINS, post=422),
    *page("/agents/bot/revoke/", ADMINS, post=422),
    *page("/people/", ADMINS),
    *page("/people/add/", ADMINS, post=200, name="new", roles="admin"),
    *page("/people/{person}/", ADMINS, post=422),
    *page("/people/{person}/password/", ADMINS, post=422),
    *page("/people/{person}/passkeys/", ADMINS, post=422),
    *page("/people/{person}/deactivate/", ADMINS, post=422),
    *page("/people/{person}/reactivate/", ADMINS, post=422),
    *page("/people/stand-ins/add/", ADMINS, post=422),
    *page("/people/stand-ins/{stand_in}/cancel/", ADMINS, post=302),
    # The demo
    *page("/playground/", SIGNED_IN, post=422),
    *page("/playground/board/", SIGNED_IN),
    # Django's admin
    *page("/admin/", STAFF, post=200),
    Row("GET", "/admin/login/", {302: STAFF, 403: SIGNED_IN}),
    Row("POST", "/admin/login/", {302: STAFF, 403: SIGNED_IN}),
    Row("GET", "/admin/logout/", {405: STAFF, 302: EVERYONE}),
    Row("POST", "/admin/logout/", {SIGN_IN: STAFF, 302: EVERYONE}),
    *page("/admin/password_change/", STAFF, get=302, post=302),
    *page("/admin/password_change/done/", STAFF),
    *page("/admin/autocomplete/", STAFF, get=403),
    *page("/admin/jsi18n/", STAFF),
    *page("/admin/r/0/0/", STAFF, get=404, post=404),
    *page("/admin/auth/user/", STAFF, get=404, post=404),
    *admin_pages(),
]


class Balance(approvals.Action):
    name = "balance"
    read_only = True
    Arguments = approvals.Arguments

    def query(self, arguments):
        return {"balance": 7}


@pytest.fixture
def records(gateway, patient, identity_provider, settings, monkeypatch):
    """Something at every address. Returns what the table's rows leave open."""
    for name, value in identity_provider.environment.items():
        monkeypatch.setenv(name, value)
    settings.COUNTERFOIL_OIDC = configuration.read()
    settings.COUNTERFOIL_METRICS_TOKEN = METRICS_TOKEN
    approvals.register(Balance)
    now, absent = timezone.now(), gateway.person("absent", Role.APPROVER)
    stand_in = stand_ins.add(
        gateway.person("stand-in"), absent, now, now + timedelta(days=1), actor="test"
    )

    gateway.approve(admitted := gateway.propose("admitted", 900_000))
    monkeypatch.setattr(interface, "refuse_open_transaction", lambda: None)  # Nothing is sent.
    admit.admit(admitted.id)
    Plan.objects.filter(id=admitted.id).update(status="applied")  # A known payee.
    incidents.raise_incident(admitted.id, "test", "Something to acknowledge.")
    batch = {"verdict": "check", "statement": None, "selection": [[admitted.id, 1]], "process": ""}
    events.append("batch:1", "batch_started", now, actor="test", **batch)
    checkpoints.make()
    days = {"action": "transfer", "first_day": now.date(), "last_day": now.date()}
    period = Period.objects.create(**days)
    run = period.runs.create(created_at=now, status="complete")
    sign_off = period.sign_offs.create(run=run, at=now)
    finding = run.opened.create(**days, kind="only_in_ledger", plan=admitted, opened_at=now)

    seed.seed()
    money = {"number": "1", "amount_minor": 1, "currency": "EUR"}
    PurchaseOrder.objects.create(supplier=Supplier.objects.first(), **money)
    Capture.objects.create(invoice=Invoice.objects.first(), **money)
    Receipt.objects.create(holds_key=False, visible_at=now)
    found = {
        f"{app}_{model}": quote(apps.get_model(app, model).objects.first().pk)
        for app, models in RECORDS.items()
        for model in models.split()
    }
    large = Write("transfer", {"payee": "SUP-7", "amount_minor": 700_000})
    return found | {
        "digest": attach(gateway, {"note.txt": b"A note"}, "waiting").digest,
        "pair": propose_sequence(gateway.agent, "pair", [Step("pay", large)])[0].digest,
        "batch": "1",
        "period": period.pk,
        "finding": finding.pk,
        "sign_off": sign_off.pk,
        "person": absent.pk,
        "stand_in": stand_in.pk,
        "passkey": enrol(gateway.approver).passkey.pk,
    }


def client_of(caller, gateway):
    headers = {"Host": "localhost:8000"}
    if caller in AGENTS | SCRAPER:
        token = gateway.token if caller in AGENT else METRICS_TOKEN
        if caller in OTHER_AGENT:
            token = agents.add("other", gateway.subject, actor="test")
        headers["Authorization"] = f"Bearer {token}"
    client = Client(headers=headers)
    if caller in SIGNED_IN | {"deactivated"}:
        name = "buyer" if caller in SUBJECT else caller.replace(" ", "-")
        roles = [role for role in Role if role in caller.split() or caller == "deactivated"]
        person = User.objects.filter(username=name).first() or gateway.person(name, *roles)
        client.force_login(person, backend="django.contrib.auth.backends.ModelBackend")
        User.objects.filter(pk=person.pk).update(
            is_staff=caller in STAFF,
            is_superuser=caller in SUPERUSER,
            is_active=caller != "deactivated",
        )
    return client


@contextmanager
def undone():
    """Roll back whatever happens inside, and list what it wrote, other than to its session."""
    writes = []

    def watch(execute, sql, *rest):
        if sql.startswith(("INSERT", "UPDATE", "DELETE")) and not SESSION.search(sql):
            writes.append(sql)
        return execute(sql, *rest)

    with transaction.atomic(), connections["default"].execute_wrapper(watch):
        yield writes
        transaction.set_rollback(True)


def send(client, row, records):
    url, cookies = row.url.format_map(records), deepcopy(client.cookies)
    if url.startswith(("/api/", "/mcp")) and row.data:
        response = getattr(client, row.method.lower())(url, row.data, "application/json")
    else:
        data = {name: value.format_map(records) for name, value in row.data.items()}
        response = getattr(client, row.method.lower())(url, data)
    if response.streaming:
        response.getvalue()
    client.cookies = cookies
    to_sign_in = response.get("Location", "").startswith(("/accounts/login/", "/admin/login/"))
    return SIGN_IN if to_sign_in else response.status_code


@pytest.mark.parametrize(
    "caller",
    [
        *sorted(EVERYDAY),
        *(pytest.param(each, marks=pytest.mark.extended) for each in sorted(EVERYONE - EVERYDAY)),
    ],
)
def test_each_caller_gets_in_where_the_table_says_and_nowhere_else(gateway, records, caller):
    client, wrong = client_of(caller, gateway), []
    for row in TABLE:
        with undone() as writes:
            answer, expected = send(client, row, records), row.expected(caller)
        if answer == 409:  # A refused decision still keeps what the review of its plan found.
            writes = [sql for sql in writes if not sql.startswith(REVIEWED)]
        if answer != expected:
            wrong.append(f"{row.method} {row.url} answered {answer}, not {expected}")
        elif writes and (row.method == "GET" or answer not in (200, 201, 302)):
            wrong.append(f"{row.method} {row.url} answered {answer} and ran {writes[0]}")
    assert not wrong, "\n".join(wrong)


def routes(patterns, prefix=""):
    for each in patterns:
        route = prefix + str(each.pattern).removeprefix("^" if prefix else "")
        yield from routes(each.url_patterns, route) if isinstance(each, URLResolver) else [route]


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_every_route_is_in_the_table(method):
    addresses = (re.sub(r"{\w+}", "1", row.url) for row in TABLE if row.method == method)
    assert set(routes(get_resolver().url_patterns)) == {resolve(url).route for url in addresses}


@pytest.mark.slow
@pytest.mark.parametrize("odd", ["\x00", "9" * 30, "-1", "9999-99-99T25:61"])
def test_odd_input_in_the_fields_or_the_address_of_a_page_is_no_server_error(gateway, records, odd):
    client = client_of("superuser", gateway)
    people.set_membership(people.find("superuser"), roles=list(Role), groups=[], actor="test")
    for row in TABLE:
        if row.method != "GET" or row.url.startswith(("/admin/", "/api/", "/healthz")):
            continue
        shown = client.get(row.url.format_map(records))
        text = "" if shown.streaming else shown.text
        names = {"page", "for", *re.findall(r'<(?:input|select|textarea)[^>]* name="(.+?)"', text)}
        data = dict.fromkeys(names, odd)
        attempts = [Row(method, row.url, {}, data) for method in ("GET", "POST")]
        if "{" in row.url:
            attempts.append(Row("GET", re.sub(r"{\w+}", escape_uri_path(odd), row.url), {}))
        for attempt in attempts:
            with undone():
                assert send(client, attempt, records) not in range(500, 600), attempt
