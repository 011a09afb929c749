"""Who may open which page. A role is membership of the Django group "counterfoil:<role>"."""

from __future__ import annotations

from collections.abc import Callable
from enum import StrEnum
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, TypeVar, cast

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponseBase, HttpResponseRedirect
from django.utils.decorators import decorator_from_middleware
from django.views.decorators.cache import never_cache

from effects.web import post_redirect, unrecorded
from effects.web.errors import wrong_role
from effects.web.middleware import SignInRedirectMiddleware, is_script, open_page, say_signed_out

if TYPE_CHECKING:
    from django.contrib.auth.models import AbstractBaseUser, AnonymousUser

View = TypeVar("View", bound=Callable[..., HttpResponseBase])


class Role(StrEnum):
    APPROVER = "approver"
    OPERATOR = "operator"
    AUDITOR = "auditor"
    ADMIN = "admin"

    @property
    def group_name(self) -> str:
        return f"counterfoil:{self}"


def roles_of(user: AbstractBaseUser | AnonymousUser) -> frozenset[Role]:
    """Return the roles that a person holds.

    Like Django's permissions, the groups are read once and kept on the user object, which lives
    for one request. To learn someone's current roles, fetch the user again.
    """
    if not user.is_active:
        return frozenset()
    person: Any = user  # The host project's user model; all we ask of it is PermissionsMixin.
    if not hasattr(person, "_counterfoil_roles"):
        groups = set(person.groups.values_list("name", flat=True))
        person._counterfoil_roles = frozenset(role for role in Role if role.group_name in groups)
    granted: frozenset[Role] = person._counterfoil_roles
    # A superuser has every role but approver: the right to approve is always granted explicitly.
    return granted | (set(Role) - {Role.APPROVER}) if person.is_superuser else granted


def has_role(user: AbstractBaseUser | AnonymousUser, *roles: Role) -> bool:
    """Whether the person holds at least one of these roles."""
    return not roles_of(user).isdisjoint(roles)


def role_required(*roles: Role, previews: bool = False) -> Callable[[View], View]:
    """Let in people who hold one of the roles or, with none named, anyone who is signed in.

    The view's `required_roles` records them, so that a test can walk every route. `previews`
    states that no page with which it answers a POST shows a secret, so the session may hold one.
    """
    required = tuple(Role(role) for role in roles)

    def decorate(view: View) -> View:
        @never_cache
        # Applied here as well, so that a host project need not install the middleware.
        @decorator_from_middleware(SignInRedirectMiddleware)
        @_keeping_forms
        @login_required
        @wraps(view)
        def guarded(request: HttpRequest, /, *args: Any, **kwargs: Any) -> HttpResponseBase:
            if required and not has_role(request.user, *required):
                return wrong_role(request, required)
            request.__dict__["unrecorded"] = form = unrecorded.take(request)
            respond = partial(view, request, *args, **kwargs)
            if request.method == "POST":
                request.__dict__["is_from_a_browser"] = post_redirect.is_from_a_browser(request)
                return post_redirect.redirect_to(request, respond(), previews=previews)
            if form:
                return respond()
            return post_redirect.waiting_page(request, respond, previews=previews)

        guarded.__dict__["required_roles"] = required
        return cast(View, guarded)

    return decorate


def _keeping_forms(view: Callable[..., HttpResponseBase]) -> Callable[..., HttpResponseBase]:
    """Keep a form from someone who is signed out. A draft is kept too, and never acted on."""

    @wraps(view)
    def keeping(request: HttpRequest, /, *args: Any, **kwargs: Any) -> HttpResponseBase:
        if request.method == "POST":
            page = open_page(request) or request.get_full_path()
            if not request.user.is_authenticated:
                if not is_script(request):
                    say_signed_out(request, kept=unrecorded.keep(request, page))
            elif unrecorded.is_draft(request):
                unrecorded.keep(request, page)
                return HttpResponseRedirect(page)
        return view(request, *args, **kwargs)

    return keeping


def public(view: View) -> View:
    """State that a view needs no sign-in: its `required_roles` is None."""
    # `login_required` is what Django's LoginRequiredMiddleware reads.
    view.__dict__.update(required_roles=None, login_required=False)
    return view
