"""The page "Try a plan", with a form for the arguments that is built from the action's schema."""

import json
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from django.utils.text import capfirst

from approvals import actions, traits
from approvals.actions import Action
from approvals.administration import policy_trials
from approvals.models import Agent
from approvals.schema_parts import SchemaPart
from approvals.web.changes import posted
from approvals.web.policy.draft import draft_of
from approvals.web.policy.fields import choices, read_money
from approvals.web.policy.table_form import writes
from effects import canonical
from effects.errors import CounterfoilError, InvalidInput
from effects.text import visible
from effects.web.roles import Role, role_required

MAX_ROWS = 20


class TrialForm(forms.Form):
    """A field for each argument, and rows for a list of objects. The rest is typed as JSON."""

    agent = forms.ChoiceField(help_text="The plan's subject is the person that it acts for.")

    def __init__(self, data: QueryDict | None, action: Action) -> None:
        super().__init__(data)
        self.action, root = action, SchemaPart.root(action.schema())
        agents = Agent.objects.filter(revoked_at=None).values_list("name", flat=True)
        self.fields["agent"].choices = choices(agents)  # type: ignore[attr-defined]
        self.parts: dict[str, tuple[tuple[Any, ...], SchemaPart]] = {}
        self.sections: list[tuple[str, list[forms.BoundField]]] = [("", [self["agent"]])]
        for name in root.names:
            if (part := root.member(name)).is_list and part.item().names:
                self._add_rows(name, part)
            else:
                self.sections[0][1].append(self._add((name,), part))

    def _add_rows(self, name: str, part: SchemaPart) -> None:
        """Add rows until one is empty, and at least two."""
        item = part.item()
        for row in range(MAX_ROWS):
            added = [self._add((name, row, each), item.member(each)) for each in item.names]
            self.sections.append((f"{_label(name, part)} {row + 1}", added))
            if row and not any(each.data for each in added):
                return

    def _add(self, path: tuple[Any, ...], part: SchemaPart) -> forms.BoundField:
        name, kind = ".".join(map(str, ("arguments", *path))), part.schema.get("type")
        field = forms.CharField(label=_label(path[-1], part), required=False)
        if self._is_the_amount(path):
            field.label, field.help_text = "Amount", "Such as EUR 5,000.00."
        elif kind == "boolean":
            field.widget = forms.Select(choices=[("", ""), ("true", "Yes"), ("false", "No")])
        elif kind not in ("string", "integer", "number"):
            field.widget, field.help_text = forms.Textarea(), "As JSON."
        self.fields[name], self.parts[name] = field, (path, part)
        return self[name]

    def _is_the_amount(self, path: tuple[Any, ...]) -> bool:
        money = self.action.money
        return bool(money and path == money[:1] and traits.of(self.action).money_is_minor)

    def clean(self) -> None:
        arguments: dict[str, Any] = {}
        rows: dict[tuple[Any, ...], dict[str, Any]] = {}
        for name, (path, part) in self.parts.items():
            if (text := self.cleaned_data.get(name)) and not self._is_the_amount(path):
                if len(path) > 1 and path[:2] not in rows:
                    arguments.setdefault(path[0], []).append(rows.setdefault(path[:2], {}))
                try:
                    is_text = part.schema.get("type") == "string"
                    value = text if is_text else canonical.parse(text.encode())
                    rows.get(path[:2], arguments)[path[-1]] = value
                except InvalidInput:
                    self.add_error(name, "Enter a plain number, or JSON where that is asked for.")
        if self.action.money and self._is_the_amount(self.action.money[:1]):
            self._read_amount(arguments, *self.action.money)
        self.arguments = arguments

    def _read_amount(self, arguments: dict[str, Any], name: str, currency_name: str) -> None:
        if not (text := self.cleaned_data.get(field := f"arguments.{name}")):
            return
        fixed = actions.fixed_currency(self.action)
        stated = fixed or str(arguments.get(currency_name, "")).upper() or None
        try:
            arguments[name], code = read_money(text, stated)
        except forms.ValidationError as error:
            self.add_error(field, error)
            return
        if stated is None:
            arguments[currency_name] = code
        elif code != stated:
            self.add_error(field, f"The plan's currency is {stated}.")


@role_required(Role.ADMIN, previews=True)
def try_a_plan(request: HttpRequest) -> HttpResponse:
    """Judge a plan by the admin's draft, which is the active policy unless they have edited it."""
    draft, offered = draft_of(request), writes()
    action = next((each for each in offered if each.name == request.GET.get("action")), None)
    action = action or (offered[0] if len(offered) == 1 else None)
    form = action and TrialForm(posted(request), action)
    context: dict[str, Any] = {"draft": draft, "actions": offered, "action": action, "form": form}
    if action and form and form.is_valid():
        try:
            agent = form.cleaned_data["agent"]
            trial = policy_trials.run(draft.policy, agent, action, form.arguments)
            context |= {"trial": trial, "facts": json.dumps(trial.facts, ensure_ascii=False)}
        except CounterfoilError as error:
            field = error.field if isinstance(error, InvalidInput) else None
            form.add_error(field if field in form.fields else None, str(error))
    status = 422 if form and form.errors else 200
    return render(request, "approvals/policy/trial.html", context, status=status)


def _label(name: str, part: SchemaPart) -> str:
    return visible(part.title or str(capfirst(name.replace("_", " "))))
