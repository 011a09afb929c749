"""Three admins, of whom two must agree to a change."""

from datetime import timedelta
from types import SimpleNamespace

from approvals.administration import people
from approvals.lifecycle import decide
from approvals.models import Plan
from effects import seam
from effects.web.roles import Role
from tests.fixtures.gateway import POLICY

PASSWORD = "an-old-long-password"


def quorum_of(number):
    return f"{POLICY}\n[administration]\nquorum = {number}\n"


def add_admins(gateway):
    admins = {
        name: people.add(
            name, roles=[Role.ADMIN], email=f"{name}@example.com", password=PASSWORD, actor="test"
        )
        for name in ("ana", "ben", "cy")
    }
    gateway.activate(quorum_of(2))
    return SimpleNamespace(**admins)


def agree(plan, admin):
    decide.approve(plan.id, admin, plan.digest)
    return Plan.objects.get(id=plan.id)


def a_week():
    return seam.now(), seam.now() + timedelta(days=7)
