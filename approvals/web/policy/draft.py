"""The pages that edit a draft of the policy in forms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, TypeVar, cast

import tomli_w
from django.contrib import messages
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from approvals import actions
from approvals.administration import policy_drafts, policy_preview
from approvals.administration.policy_drafts import Draft
from approvals.authority import policies
from approvals.policy import editing, parsing, wording
from approvals.policy.editing import Place
from approvals.policy.parsing import PolicyError
from approvals.policy.rules import Cap, Rule, Then
from approvals.policy.stages import StageRule
from approvals.web.changes import posted
from approvals.web.policy import views
from approvals.web.policy.limit_forms import AdministrationForm, CapForm
from approvals.web.policy.rule_form import RuleForm
from approvals.web.policy.stage_form import StageForm
from approvals.web.policy.table_form import TableForm
from effects import canonical
from effects.errors import Refused
from effects.web.roles import Role, role_required

T = TypeVar("T", Rule, StageRule, Cap)

#: The name of the stage that a rule's own group and quorum become when it gets another.
FIRST_STAGE = "First approval"


@dataclass(frozen=True)
class Row:
    line: wording.Line
    key: str
    place: str
    next_place: str | None  # To move a row down is to move the next one up.
    stages: list["Row"]


def key_of(name: str) -> str:
    """Address a table by its name, so that a form still finds it after another tab has moved it."""
    return canonical.digest(name)[:16]


def draft_of(request: HttpRequest) -> Draft:
    return policy_drafts.of(cast(User, request.user))


@role_required(Role.ADMIN)
@require_safe
def overview(request: HttpRequest) -> HttpResponse:
    draft, known, active = draft_of(request), actions.current(), policies.active()
    context = {
        "draft": draft,
        "rules": _rows(wording.rules(draft.policy, known), "rule"),
        "caps": _rows(wording.caps(draft.policy, known), "cap"),
        "administration": wording.administration(draft.policy),
        "warnings": draft.policy.rules and policy_preview.warnings(draft.policy),
        "overtaken_by": active if active and active.number != draft.based_on else None,
    }
    return render(request, "approvals/policy/draft.html", context)


@role_required(Role.ADMIN)
@require_POST
def rearrange(request: HttpRequest) -> HttpResponse:
    """Move or remove a table, or discard the draft, if the page showed the draft as it is."""
    draft = draft_of(request)
    places = {".".join(map(str, place)): place for place in _places(draft)}
    try:
        if request.POST.get("seen") != draft.digest:
            raise Refused("conflict", "Nothing was done: the draft has changed. It is shown below.")
        if "discard" in request.POST:
            policy_drafts.discard(draft)
            messages.success(request, "Your draft is discarded.")
        elif place := places.get(request.POST.get("remove", "")):
            policy_drafts.save_if_unchanged(draft, editing.remove(draft.text, place))
        elif (place := places.get(request.POST.get("up", ""))) and place[-1]:
            policy_drafts.save_if_unchanged(draft, editing.move_up(draft.text, place))
        else:
            raise Refused("conflict", "Nothing was done: that cannot be moved or removed.")
    except (Refused, PolicyError) as error:
        messages.error(request, error.message)
    return redirect("approvals:policy_draft")


@role_required(Role.ADMIN)
def rule(request: HttpRequest, key: str | None = None) -> HttpResponse:
    draft = draft_of(request)
    index, found = _find(draft.policy.rules, key)
    form = RuleForm(posted(request), draft.policy, found)
    return _edit(request, draft, form, ("rule",), index, is_gone=bool(key and not found))


@role_required(Role.ADMIN)
def stage(request: HttpRequest, rule_key: str, key: str | None = None) -> HttpResponse:
    draft = draft_of(request)
    number, owner = _find(draft.policy.rules, rule_key)
    if owner is None or owner.then is not Then.ASK:
        form = StageForm(posted(request), draft.policy, Rule("", Then.ASK), None)
        return _refuse(request, form, "Your draft no longer has this rule, or it no longer asks.")
    index, found = _find(owner.stages, key)
    form = StageForm(posted(request), draft.policy, owner, found)

    def keep_own_approvers(text: str) -> str:
        """A rule with stages has no group or quorum, and adding one must not drop an approval."""
        if owner.group or owner.quorum > 1:
            return editing.add_stage_from(text, ("rule", number), FIRST_STAGE, ("group", "quorum"))
        return editing.update(text, ("rule", number), {"quorum": None})

    kind, is_gone = ("rule", number, "stage"), bool(key and not found)
    return _edit(request, draft, form, kind, index, is_gone=is_gone, prepare=keep_own_approvers)


@role_required(Role.ADMIN)
def cap(request: HttpRequest, key: str | None = None) -> HttpResponse:
    draft = draft_of(request)
    index, found = _find(draft.policy.caps, key)
    form = CapForm(posted(request), draft.policy, found)
    return _edit(request, draft, form, ("cap",), index, is_gone=bool(key and not found))


@role_required(Role.ADMIN)
def administration(request: HttpRequest) -> HttpResponse:
    draft, place = draft_of(request), ("administration",)
    form = AdministrationForm(posted(request), draft.policy)
    if not form.is_valid():
        return _render(request, form, status=422 if form.is_bound else 200)
    text = draft.text
    if form.has_changed() and form.table["quorum"] == 1:
        text = editing.remove(text, place)
    elif form.has_changed():
        write = editing.update if draft.policy.admin_quorum else editing.add
        text = write(text, place, form.table)
    return _save(request, draft, form, text)


@role_required(Role.ADMIN, previews=True)
def review(request: HttpRequest) -> HttpResponse:
    draft = draft_of(request)
    seen = request.POST.get("based_on", "")
    based_on = int(seen) if seen.isdecimal() and len(seen) < 10 else draft.based_on
    if not draft.is_edited and request.POST.get("checked") != draft.digest:
        messages.info(request, "You have no changes to review.")
        return redirect("approvals:policy_draft")
    try:
        return views.review(request, "approvals/policy/review.html", draft.text, based_on)
    except PolicyError as error:
        messages.error(request, f"This cannot be activated. {error}")
        return redirect("approvals:policy_draft")


@role_required(Role.ADMIN)
@require_safe
def as_text(request: HttpRequest) -> HttpResponse:
    draft = draft_of(request)
    form = views.PolicyForm(initial={"text": draft.text})
    return views.render_editor(request, form, draft.based_on)


def _edit(
    request: HttpRequest,
    draft: Draft,
    form: TableForm,
    kind: Place,
    index: int | None,
    *,
    is_gone: bool,
    prepare: Callable[[str], str] = str,
) -> HttpResponse:
    """Show or save the form of the table at `index`, or of a new one."""
    table = {} if index is None else _table(draft.text, (*kind, index))
    seen = canonical.digest(repr(table))
    if not form.is_bound:
        if is_gone:
            return _refuse(request, form, f"Your draft no longer has that {form.kind}.")
        return _render(request, form, seen)
    if request.POST.get("seen") != seen:
        what = "removed or renamed" if is_gone else "changed"
        then = "adds it anew" if is_gone else "replaces it with what is here"
        problem = f"Not saved: this {form.kind} was {what} since you opened it. Saving {then}."
        form.add_error(None, problem)
        return _render(request, form, seen, status=409)
    if not form.is_valid():
        return _render(request, form, seen, status=422)
    changes = form.changes(is_new=index is None)
    if index is None:
        text = editing.add(prepare(draft.text), kind, changes)
    else:
        text = editing.update(draft.text, (*kind, index), changes)
    return _save(request, draft, form, text, seen)


def _save(
    request: HttpRequest, draft: Draft, form: TableForm, text: str, seen: str = ""
) -> HttpResponse:
    try:
        _check_names(form, text)
        policy_drafts.save_if_unchanged(draft, text)
    except (Refused, PolicyError) as error:
        form.add_error(None, error.message)
        return _render(request, form, seen, status=409 if isinstance(error, Refused) else 422)
    return redirect("approvals:policy_draft")


def _check_names(form: TableForm, text: str) -> None:
    """Check the actions and arguments of this table alone, so that others can be mended later."""
    parsing.parse(parsing.normalise(text))
    for table in editing.values(text, ()).get(form.kind, []) if "action" in form.table else []:
        if table["name"] == form.table["name"]:
            try:
                parsing.parse(tomli_w.dumps({form.kind: [table]}), actions.current())
            except PolicyError as error:
                raise PolicyError(error.message.replace(" 1 (", " (", 1)) from None


def _refuse(request: HttpRequest, form: TableForm, problem: str) -> HttpResponse:
    if not form.is_bound:
        messages.error(request, problem)
        return redirect("approvals:policy_draft")
    form.add_error(None, f"Not saved. {problem}")
    return _render(request, form, status=409)


def _render(
    request: HttpRequest, form: TableForm, seen: str = "", status: int = 200
) -> HttpResponse:
    context = {"form": form, "seen": seen, "first_stage": FIRST_STAGE}
    return render(request, f"approvals/policy/forms/{form.kind}.html", context, status=status)


def _table(text: str, place: Place) -> dict[str, Any]:
    """Read a table's own keys. Of its stages, a rule's form needs to know only that it has some."""
    table = editing.values(text, place)
    return table | {"stage": "stage" in table}


def _find(items: Sequence[T], key: str | None) -> tuple[int | None, T | None]:
    found = ((index, item) for index, item in enumerate(items) if key_of(item.name) == key)
    return next(found, (None, None))


def _places(draft: Draft) -> list[Place]:
    places: list[Place] = [("cap", index) for index in range(len(draft.policy.caps))]
    for number, each in enumerate(draft.policy.rules):
        places.append(("rule", number))
        places += [("rule", number, "stage", index) for index in range(len(each.stages))]
    return places


def _rows(lines: Sequence[wording.Line], kind: str) -> list[Row]:
    places = [f"{kind}.{index}" for index in range(len(lines))]
    return [
        Row(line, key_of(line.name), place, following, _rows(line.stages, f"{place}.stage"))
        for line, place, following in zip_longest(lines, places, places[1:])
    ]
