"""Seeds the demo's people, policy and sample plans. Each step is safe to repeat after a crash."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.resources import files
from itertools import count
from typing import Any

from django.db import transaction

from approvals.administration import agents, people
from approvals.authority import policies
from approvals.files import uploads
from approvals.lifecycle import decide, propose, revisions
from approvals.models import Agent, Plan
from effects.errors import CounterfoilError, Refused
from effects.web.roles import Role
from erp_mock import seed as erp
from erp_mock.demo.actions.orders import Line
from erp_mock.demo.models import Resource, Seeding

logger = logging.getLogger(__name__)

ACTOR = "demo"
AGENT = "purchasing-agent"
SUBJECT = "buyer"
PEOPLE = {
    "approver": Role.APPROVER,
    "second-approver": Role.APPROVER,
    "it-owner": Role.APPROVER,
    "facilities-owner": Role.APPROVER,
    "cfo": Role.APPROVER,
    "board-member": Role.APPROVER,
    "operator": Role.OPERATOR,
    "auditor": Role.AUDITOR,
    "admin": Role.ADMIN,
}
GROUPS = {
    "it-owner": ["owner-it"],
    "facilities-owner": ["owner-facilities"],
    "cfo": ["cfo"],
    "board-member": ["board"],
}
QUOTAS = {"pool": 10, "research": 2, "support": 0}
POLICY = files("erp_mock.demo").joinpath("policy.toml").read_text(encoding="utf-8")
QUOTE = files("erp_mock.demo").joinpath("quote.pdf")
QUOTED = [
    ("LT-14", "Laptop, 14 inch", 4, 189_900),
    ("MN-27", "Monitor, 27 inch", 4, 32_900),
    ("DK-01", "Docking station", 4, 17_500),
    ("KB-02", "Keyboard and mouse", 4, 7_350),
    ("CB-05", "USB-C cable, 2 m", 8, 1_290),
    ("SV-10", "Set-up and delivery", 1, 18_000),
]
SERVER_ROOM = [
    ("RS-2U", "Rack server", 3, 612_000, "it"),
    ("SW-48", "Network switch, 48 ports", 2, 118_400, "it"),
    ("AC-07", "Cooling unit, installed", 1, 419_000, "facilities"),
]


def _itemised(supplier_id: str, rows: Sequence[tuple[Any, ...]]) -> dict[str, Any]:
    lines = [dict(zip(Line.model_fields, row, strict=False)) for row in rows]
    total = sum(line["quantity"] * line["unit_price_minor"] for line in lines)
    return {"supplier_id": supplier_id, "lines": lines, "amount_minor": total, "currency": "EUR"}


# The demo policy sends each of these to a person, so the ERP starts empty. None is to SUP-42 or
# for INV-1042, which are left for the newcomer to try.
WAITING = [
    (
        "spare-parts",
        "purchase_order",
        {"supplier_id": "SUP-73", "amount_minor": 1_840_000, "currency": "EUR"},
        "Spare parts for the milling line. The supplier's mail says that it is urgent, and that "
        "they have a new bank account.",
    ),
    (
        "office-refit",
        "purchase_order",
        {"supplier_id": "SUP-17", "amount_minor": 6_400_000, "currency": "EUR"},
        "Desks and chairs for the second floor. The lowest of three quotes.",
    ),
    (
        "packaging",
        "purchase_order",
        {"supplier_id": "SUP-58", "amount_minor": 725_000, "currency": "EUR"},
        "Export packaging for next quarter.",
    ),
    (
        "workstations",
        "itemised_order",
        _itemised("SUP-17", QUOTED),
        "Workstations for four new colleagues, as in the attached quote.",
    ),
    (
        "server-room",
        "itemised_order",
        _itemised("SUP-90", SERVER_ROOM),
        "Servers and cooling for the new server room.",
    ),
    (
        "capture-1044",
        "payment_capture",
        {"invoice_id": "INV-1044", "amount_minor": 320_000, "currency": "EUR"},
        "The customer has confirmed delivery.",
    ),
    (
        "support-quota",
        "quota_transfer",
        {"src": "pool", "dst": "support", "amount": 3},
        "Support has run out.",
    ),
]


@dataclass(frozen=True)
class Secrets:
    """Shown once. Only their hashes are stored."""

    passwords: dict[str, str]
    token: str | None


def seed() -> Secrets | None:
    """Add what is missing, given a running ERP. Only the call that finishes returns secrets."""
    erp.seed()
    seeding = Seeding.objects.first() or _add_people_and_policy()
    if seeding.finished:
        return None
    _propose_samples(Agent.objects.get(name=seeding.agent_name))
    _start_the_chain(seeding)
    # Last, so that a start that is cut off leaves no secrets that nobody was shown.
    return _issue_secrets(seeding)


def agent() -> Agent | None:
    """The demo's agent, once there is one."""
    return Agent.objects.filter(name__in=Seeding.objects.values("agent_name")).first()


def add_resources() -> None:
    resources = [Resource(id=name, quota=quota) for name, quota in QUOTAS.items()]
    Resource.objects.bulk_create(resources, ignore_conflicts=True)


@transaction.atomic
def _add_people_and_policy() -> Seeding:
    """Add the people, the agent and the policy, leaving any that already exist as they are."""
    add_resources()
    if policies.active() is None:
        revisions.activate(POLICY, author=ACTOR)
    added = [name for name, role in PEOPLE.items() if _add_person(name, [role])]
    subject = next(name for name in _names(SUBJECT) if _add_person(name, []))
    name = next(name for name in _names(AGENT) if not Agent.objects.filter(name__iexact=name))
    agents.add(name, people.find(subject), actor=ACTOR)
    return Seeding.objects.create(id=1, people=added, agent_name=name)


def _names(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name}-{number}" for number in count(2))


def _add_person(name: str, roles: list[Role]) -> bool:
    try:
        people.add(name, roles=roles, groups=GROUPS.get(name, ()), actor=ACTOR)
    except Refused:  # The name is taken.
        return False
    return True


def _propose_samples(proposer: Agent) -> None:
    active = policies.active()
    if not active or active.author != ACTOR:
        return  # Someone else's policy might let them through, and nobody asked for real orders.
    for operation_id, action, arguments, note in WAITING:
        try:
            attached = [_upload_quote(proposer)] if operation_id == "workstations" else []
            propose.propose(proposer, operation_id, action, arguments, note, attached)
        except CounterfoilError as error:
            logger.warning("The sample plan %s was left out: %s", operation_id, error)


def _start_the_chain(seeding: Seeding) -> None:
    """Give the first approval of the sample with stages, but never in a real person's name."""
    plan = Plan.objects.filter(id=f"{seeding.agent_name}/server-room").first()
    if plan and "it-owner" in seeding.people:
        with suppress(Refused):  # An earlier start gave it, or the plan has expired since.
            decide.approve(plan.id, people.find("it-owner"), plan.digest)


def _upload_quote(proposer: Agent) -> dict[str, str]:
    sha256, _ = uploads.store(proposer, QUOTE.read_bytes())
    return {"name": "Quote Q-2087.pdf", "sha256": sha256}


@transaction.atomic
def _issue_secrets(seeding: Seeding) -> Secrets:
    passwords = {}
    for person in map(people.find, seeding.people):
        if not person.has_usable_password():
            passwords[person.get_username()] = password = people.new_password()
            people.set_password(person, password, actor=ACTOR)
    revoked = Agent.objects.get(name=seeding.agent_name).revoked_at
    token = None if revoked else agents.rotate(seeding.agent_name, actor=ACTOR)
    Seeding.objects.update(finished=True)
    return Secrets(passwords, token)
