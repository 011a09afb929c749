"""Keep two live plans from having one business key, even after the key's definition has changed.

Every key that an action has had is remembered, and each plan has a value under all of them. A new
plan is refused if a live one has its value under the present key. It goes to a person if a live
one was proposed under another key, and has its value under that.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import product
from typing import Any

from django.db.models import QuerySet

from approvals import actions, traits
from approvals.actions import Action
from approvals.authority import key_digests, locks
from approvals.errors import Duplicate, PlanAltered
from approvals.models import BusinessKey, KeyValue, Plan
from approvals.statuses import LIVE
from effects import seam

ESCALATION = "earlier_business_key"
# Few enough that a commit of them holds SQLite's write lock only for a moment.
PLANS_PER_COMMIT = 1000


def remember(action: Action) -> None:
    """Record the action's key. If it is new, give each earlier plan its value under it.

    That is the only work that grows with the number of plans. It resumes where it was stopped.
    """
    if not action.business_key or action.read_only:
        return
    terms: dict[str, Any] = {
        "action": action.name,
        "names": sorted(set(action.business_key)),
        "exact": action.business_key_exact,
    }
    if (key := BusinessKey.objects.filter(**terms).first()) is None:
        with seam.commit("remember_business_key"):
            # Every proposal shares this lock. So it has either committed, or will see the key.
            locks.to_change_policy_or_people()
            key, _ = BusinessKey.objects.get_or_create(**terms)
    while key.indexed_to is not None:
        _index_more(key, action)


def remember_all() -> None:
    """Do at the start what would otherwise hold up the first proposal after a change."""
    for action in actions.current().values():
        remember(action)


def digest_of(action: Action, arguments: Mapping[str, Any]) -> str | None:
    """Work out `Plan.business_key`, which the database keeps unique among live plans."""
    if not action.business_key:
        return None
    parts = {name: arguments.get(name) for name in action.business_key}
    if action.business_key_exact:
        return key_digests.by_name(action.name, parts, exact=True)
    return key_digests.by_place(action.name, map(parts.get, action.business_key))


def lock_names(plan: Plan) -> list[str]:
    """Name the locks that `check` needs. The caller already holds the policy's."""
    digests = [plan.business_key] if plan.business_key else []
    for key in BusinessKey.objects.filter(action=plan.action):
        digests += _possible_values(key, plan)
    return [f"business_key:{digest}" for digest in digests]


def check(plan: Plan) -> list[KeyValue]:
    """Refuse or escalate a new plan that repeats a live one. Return the values to store with it."""
    action, arguments = actions.named(plan.action), plan.arguments_with_defaults
    keys, values = BusinessKey.objects.filter(action=plan.action), []
    for key in keys:
        own = set(key.names) == set(action.business_key) and key.exact == action.business_key_exact
        digest = _value(key, arguments)
        values.append(KeyValue(plan=plan, digest=digest, own=own))
        if own and (holder := _live_holder(KeyValue.objects.filter(digest=digest))):
            raise Duplicate(
                f"{_name(holder, plan)} has the same {', '.join(action.business_key)} and is "
                f"{_status(holder)}. Do not propose this again under another ID."
            )
    if plan.business_key and (holder := _holder_of_column(plan.business_key)):
        # It has the same parts under other names, and the column has room for only one of them.
        plan.business_key = next(each.digest for each in values if each.own)
        _escalate(plan, holder)
    if holder := _earlier_holder(plan, keys):
        _escalate(plan, holder)
    return values


def repeated_by(plan: Plan) -> Plan | None:
    """Find the live plan that an escalated one repeats, for a person to compare them."""
    if plan.definition is None:
        return None
    return _earlier_holder(plan, BusinessKey.objects.filter(action=plan.action))


def _earlier_holder(plan: Plan, keys: Iterable[BusinessKey]) -> Plan | None:
    # To turn `business_key_exact` on is to say that plans differ, so only other names count.
    present = set(actions.named(plan.action).business_key)
    earlier = [key for key in keys if set(key.names) != present]
    digests = [digest for key in earlier for digest in _possible_values(key, plan)]
    # Django writes `own=True` as a bare column, for which SQLite does not use the index.
    values = KeyValue.objects.filter(digest__in=digests, own__in=[True])
    return _live_holder(values.exclude(plan=plan.id))


def _index_more(key: BusinessKey, action: Action) -> None:
    # The status is left out of the query, so that the database walks the IDs and sorts nothing.
    later = Plan.objects.filter(action=key.action, id__gt=key.indexed_to).order_by("id")
    columns = ("action", "version", "status", "canonical", "digest")
    plans = list(later.only(*columns)[:PLANS_PER_COMMIT])
    values = []
    for plan in plans:
        with suppress(PlanAltered):  # Its column still holds the key that it was proposed under.
            if plan.status in LIVE:
                arguments = traits.of(plan.definition or action).with_defaults(
                    plan.document.arguments
                )
                values.append(KeyValue(plan=plan, digest=_value(key, arguments), own=False))
    unfinished = BusinessKey.objects.filter(id=key.id, indexed_to=key.indexed_to)
    with seam.commit("index_business_key"):
        # If another process has got further, this one carries on from there.
        if unfinished.update(indexed_to=plans[-1].id if plans else None):
            KeyValue.objects.bulk_create(values, ignore_conflicts=True)
    key.refresh_from_db()


def _value(key: BusinessKey, arguments: Mapping[str, Any]) -> str:
    parts = {name: arguments.get(name) for name in key.names}
    return key_digests.by_name(key.action, parts, exact=key.exact)


def _possible_values(key: BusinessKey, plan: Plan) -> Iterator[str]:
    """Digest the plan under the key. A part that it lacks may be in its own key, renamed."""
    arguments = plan.arguments_with_defaults
    new_names = set(actions.named(plan.action).business_key) - set(key.names)
    renamed = [arguments.get(name) for name in new_names]
    choices = [[arguments[name]] if name in arguments else [None, *renamed] for name in key.names]
    for parts in product(*choices):
        yield _value(key, dict(zip(key.names, parts, strict=True)))


def _live_holder(values: QuerySet[KeyValue]) -> Plan | None:
    live = values.filter(plan__status__in=LIVE).select_related("plan")
    return next((each.plan for each in live[:1]), None)


def _holder_of_column(digest: str) -> Plan | None:
    live = Plan.objects.filter(business_key=digest, status__in=LIVE)
    return next(iter(live.only("agent", "status")), None)


def _escalate(plan: Plan, holder: Plan) -> None:
    plan.escalation = ESCALATION
    plan.escalation_detail = (
        f"{_name(holder, plan)} is {_status(holder)}, and is the same as this one by the business "
        "key that the action had then. If both are applied, it may be done twice."
    )


def _name(holder: Plan, plan: Plan) -> str:
    own = holder.agent_id == plan.agent_id
    return f"Operation {holder.operation_id}" if own else "Another agent's operation"


def _status(holder: Plan) -> str:
    return holder.status.replace("_", " ")
