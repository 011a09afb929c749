"""Find the people who are active, and those of them who hold a role."""

from typing import Literal

from django.contrib.auth import get_user_model
from django.contrib.auth.models import User
from django.db.models import Q, QuerySet

from effects.web.roles import Role


def active() -> QuerySet[User]:
    return get_user_model()._default_manager.filter(is_active=True)


def in_role(role: Literal[Role.ADMIN, Role.OPERATOR]) -> QuerySet[User]:
    """List those who hold the role, superusers included."""
    holders = active().filter(Q(groups__name=role.group_name) | Q(is_superuser=True))
    return active().filter(pk__in=holders.values("pk"))
