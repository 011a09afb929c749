"""Tell the operator's desk what a plan is and, in a sequence, what depends on it."""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from django.utils.text import capfirst, get_text_list

from approvals import pointers
from approvals.authority import doubts, sequences
from approvals.authority.sequences import Standing, named
from approvals.errors import PlanAltered
from approvals.models import Plan
from approvals.plans import Role
from effects.registry import Summary, Whole


def summaries(plan_ids: Sequence[str]) -> dict[str, Summary]:
    return {
        plan.id: Summary(
            plan.summary,
            plan.amount_minor,
            plan.currency,
            plan.get_absolute_url(),
            "approvals/display/_on_the_desk.html",
            "approvals/plan/_corrections_on_the_desk.html",
            _sequence_of(plan),
        )
        for plan in Plan.objects.filter(id__in=plan_ids).prefetch_related("sequence")
    }


def _sequence_of(plan: Plan) -> Whole | None:
    if (sequence := plan.sequence) is None:
        return None
    standing = sequences.around(plan)
    sentences = [f"It is {named(plan)}.", doubts.what_stands(standing)]
    if not plan.final and (waiting := _waiting_on(plan, standing)):
        sentences.insert(1, f"Waiting on it: {get_text_list([*waiting], 'and')}.")
    title = f"the sequence {sequence.sequence_id}"
    return Whole(title, sequence.get_absolute_url(), " ".join(sentences), _needs(plan, standing))


def _waiting_on(plan: Plan, standing: Standing) -> list[str]:
    """Name the later steps or, once the sequence has stopped, the undos that are left."""
    role = Role.UNDO if standing.cause else Role.STEP
    return [named(each) for each in standing.plans if each.open and each.role == role]


def _needs(plan: Plan, standing: Standing) -> list[str]:
    if plan.final or plan.role == Role.UNDO:
        return []
    takers: dict[str, dict[str, None]] = defaultdict(dict)
    for other in sorted(standing.plans, key=lambda each: each.role == Role.UNDO):
        with suppress(PlanAltered):  # It will never be sent.
            for reference in other.document.references if other.open else ():
                if reference.step == plan.step:
                    takers[reference.pointer][named(other)] = None
    return [
        f"{capfirst(get_text_list([*names], 'and'))}: {_described(pointer)}."
        for pointer, names in takers.items()
    ]


def _described(pointer: str) -> str:
    if not pointer:
        return "the whole result"
    example = '"…"'
    for name in reversed(pointers.steps(pointer)):
        example = f"{{{json.dumps(name, ensure_ascii=False)}: {example}}}"
    return f"the value at {pointer}, as in {example}"
