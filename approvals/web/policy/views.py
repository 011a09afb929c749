"""The policy pages: the active revision, the history, the text editor, and activating."""

from typing import Any, cast

from django import forms
from django.contrib import messages
from django.contrib.auth.models import User
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_safe

from approvals import actions
from approvals.administration import people, policy_preview
from approvals.authority import policies
from approvals.models import PolicyRevision
from approvals.policy import parsing, wording
from approvals.policy.parsing import PolicyError
from approvals.policy.rules import Policy
from approvals.web import changes
from effects import canonical
from effects.errors import Refused
from effects.web.roles import Role, role_required

REVISIONS_PER_PAGE = 50
FIRST_POLICY = """\
[[rule]]
name = "A person decides everything"
then = "ask"
"""


class PolicyForm(forms.Form):
    text = forms.CharField(
        label="Policy",
        required=False,
        strip=False,
        widget=forms.Textarea(
            attrs={"class": "mono", "spellcheck": "false", "autocapitalize": "off", "dir": "ltr"}
        ),
    )
    file = forms.FileField(
        label="Or upload a file", help_text="It takes the place of the text above.", required=False
    )
    # The revision that the author last saw, and the digest of the text that they saw checked.
    based_on = forms.IntegerField(min_value=0)
    checked = forms.CharField(required=False)

    def clean(self) -> dict[str, Any]:
        """Put the normalised policy in `text`, whether it was typed or uploaded."""
        cleaned = self.cleaned_data
        if self.errors:
            return cleaned
        upload = cleaned["file"]
        try:
            source = upload.read(parsing.MAX_FILE_BYTES + 1) if upload else cleaned["text"]
            cleaned["text"] = parsing.normalise(source)
        except PolicyError as error:
            self.add_error("file" if upload else "text", str(error))
        else:
            self.data = {"text": cleaned["text"]}  # A browser does not keep an upload for us.
        return cleaned


@role_required(Role.ADMIN)
@require_safe
def policy(request: HttpRequest) -> HttpResponse:
    active = policies.active()
    context = _revision_context(active, warn=True) if active else {}
    return render(request, "approvals/policy/active.html", context)


@role_required(Role.ADMIN)
@require_safe
def history(request: HttpRequest) -> HttpResponse:
    listed = PolicyRevision.objects.order_by("-number").defer("text")
    page = Paginator(listed, REVISIONS_PER_PAGE).get_page(request.GET.get("page"))
    return render(request, "approvals/policy/history.html", {"page": page})


@role_required(Role.ADMIN)
@require_safe
def revision(request: HttpRequest, number: int) -> HttpResponse:
    shown = get_object_or_404(PolicyRevision, number=number)
    previous = PolicyRevision.objects.filter(number=number - 1).first()
    context = {
        "previous": previous,
        "next": PolicyRevision.objects.filter(number=number + 1).first(),
        "diff": policy_preview.diff(previous.text if previous else "", shown.text),
        **_revision_context(shown),
    }
    return render(request, "approvals/policy/revision.html", context)


@role_required(Role.ADMIN, previews=True)
def edit(request: HttpRequest, number: int | None = None) -> HttpResponse:
    """Edit, preview and activate a policy, starting from the active revision or from `number`."""
    active = policies.active()
    if request.method != "POST":
        start = active if number is None else get_object_or_404(PolicyRevision, number=number)
        form = PolicyForm(initial={"text": start.text if start else FIRST_POLICY})
        return render_editor(request, form, active.number if active else 0)

    form = PolicyForm(request.POST, request.FILES)
    if not form.is_valid():
        return render_editor(request, form, form.cleaned_data.get("based_on", 0), status=422)
    text, based_on = form.cleaned_data["text"], form.cleaned_data["based_on"]
    try:
        return review(
            request, "approvals/policy/edit.html", text, based_on, **_editor_context(form)
        )
    except PolicyError as error:
        form.add_error("text", str(error))
        return render_editor(request, form, based_on, status=422)


def review(
    request: HttpRequest, template: str, text: str, based_on: int, **context: object
) -> HttpResponse:
    """Preview a text, or activate it if the request says so and had it previewed.

    Raises `PolicyError` if it cannot be activated.
    """
    activating = "activate" in request.POST
    edited = activating and request.POST.get("checked") != canonical.digest(text)
    if activating and not edited and (done := _activate(request, text, based_on)):
        return done
    active = policies.active()
    found = policy_preview.build(text, active, cast(User, request.user))
    overtaken = bool(active and active.number != based_on)
    context |= {
        # The preview compares with what is active now, so from here on the author has seen that.
        "based_on": active.number if active else 0,
        "preview": found,
        "checked": canonical.digest(text),
        "active": active,
        "overtaken": overtaken,
        "edited": edited,
        **_in_words(found.policy),
    }
    is_refused = request.method == "POST" and (overtaken or edited)
    return render(request, template, context, status=409 if is_refused else 200)


def _activate(request: HttpRequest, text: str, based_on: int) -> HttpResponse | None:
    """Activate the text and redirect. Return None if another was activated since `based_on`."""
    try:
        return changes.activate_policy(request, text, based_on)
    except Refused:
        if (active := policies.active()) is None or active.text != text:
            return None
    messages.success(request, f"Revision {active.number} is active.")  # A second click.
    return redirect("approvals:policy")


def render_editor(
    request: HttpRequest, form: PolicyForm, based_on: int, status: int = 200
) -> HttpResponse:
    context = {"based_on": based_on, **_editor_context(form)}
    return render(request, "approvals/policy/edit.html", context, status=status)


def _editor_context(form: PolicyForm) -> dict[str, object]:
    return {
        "form": form,
        "actions": [
            (name, list(action.schema().get("properties", {})))
            for name, action in actions.current().items()
            if not action.read_only
        ],
        "groups": people.groups_in_use(),
    }


def _revision_context(shown: PolicyRevision, *, warn: bool = False) -> dict[str, object]:
    try:
        parsed = policies.policy_of(shown)
    except PolicyError as error:
        return {"revision": shown, "unreadable": str(error)}
    warnings = warn and policy_preview.warnings(parsed)
    return {"revision": shown, "warnings": warnings, **_in_words(parsed)}


def _in_words(parsed: Policy) -> dict[str, object]:
    known = actions.current()
    return {
        "rules": wording.rules(parsed, known),
        "caps": wording.caps(parsed, known),
        "administration": wording.administration(parsed),
    }
