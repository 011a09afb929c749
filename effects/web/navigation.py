"""The links at the top of every page. Apps register theirs from `ready()` or a urls module."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from django.urls import NoReverseMatch, get_script_prefix, reverse

from effects.web.roles import Role, has_role

if TYPE_CHECKING:
    from django.contrib.auth.models import AbstractBaseUser, AnonymousUser

Area = Literal["main", "account", "sign_out"]


@dataclass(frozen=True)
class Link:
    label: str
    url: str


@dataclass(frozen=True)
class _LinkRule:
    label: str
    roles: tuple[Role, ...]
    order: int
    area: Area
    staff_only: bool
    also: Callable[[Any], bool] | None
    guests: tuple[Role, ...]


_rules: dict[str, _LinkRule] = {}


def register(
    label: str,
    url_name: str,
    roles: Iterable[Role] = (),
    order: int = 100,
    *,
    area: Area = "main",
    staff_only: bool = False,
    also: Callable[[Any], bool] | None = None,
    guests: Iterable[Role] = (),
) -> None:
    """Show a link to people who hold one of the roles or, with none named, to anyone signed in.

    This only shows the link; `role_required` guards the view. A name that does not reverse is
    skipped, and registering a name again replaces its link. `also` is asked about a person who
    holds none of the roles. `guests` are roles that see the link but never start on its page.
    """
    _rules[url_name] = _LinkRule(label, tuple(roles), order, area, staff_only, also, tuple(guests))


def links(
    user: AbstractBaseUser | AnonymousUser, area: Area = "main", *, as_guest: bool = True
) -> list[Link]:
    found = []
    for url_name, rule in sorted(_rules.items(), key=lambda item: item[1].order):
        if rule.area != area:
            continue
        if _is_for(user, rule) or (as_guest and has_role(user, *rule.guests)):
            with suppress(NoReverseMatch):
                found.append(Link(rule.label, reverse(url_name)))
    return found


def home_url(user: AbstractBaseUser | AnonymousUser) -> str:
    """Return the URL of the first page that this person may open."""
    pages = links(user, as_guest=False) or links(user, "account")
    return pages[0].url if pages else get_script_prefix()


def _is_for(user: AbstractBaseUser | AnonymousUser, rule: _LinkRule) -> bool:
    if not user.is_active or (rule.staff_only and not getattr(user, "is_staff", False)):
        return False
    return not rule.roles or has_role(user, *rule.roles) or bool(rule.also and rule.also(user))


register("Desk", "effects:desk", [Role.OPERATOR], 20, guests=[Role.AUDITOR])
register("Django admin", "admin:index", order=90, area="account", staff_only=True)
