"""Keep two live plans from having one business key, even after the key's definition has changed.

Every key that an action has had is remembered, and each plan has a value under all of them. A new
plan is refused if a live one has its value under the present key. It goes to a person if a live
one was proposed under another key and has its value under that, or is older than some arguments
of the present key and agrees in the rest.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import combinations, product
from typing import Any

from django.db.models import Exists, OuterRef

from approvals import actions
from approvals.actions import Action
from approvals.authority import key_digests, locks
from approvals.errors import Duplicate, PlanAltered
from approvals.models import BusinessKey, KeyValue, Plan
from approvals.statuses import LIVE
from effects import seam, sql

ESCALATION = "earlier_business_key"
AFTER_AN_UNDO = "undone_before"
# Few enough that a commit of them holds SQLite's write lock only for a moment.
PLANS_PER_COMMIT = 1000
# Each set of arguments that may be new is looked up, so a long key must not try every set.
MAX_NEW_ARGUMENTS = 3

# Where `lock_names` leaves the action's keys on a plan. None is added under the policy's lock.
_LOCKED_KEYS = "_locked_business_keys"
_LIVE_STATUSES = ", ".join(f"'{status}'" for status in sorted(LIVE))
_IS_LIVE = f"plan.status IN ({_LIVE_STATUSES}) AND NOT plan.undone"
# CROSS JOIN makes SQLite start from the values, and not from every live plan.
_LIVE_VALUES = (
    "approvals_keyvalue AS kept CROSS JOIN approvals_plan AS plan "
    f"WHERE plan.id = kept.plan_id AND {_IS_LIVE}"
)
_HOLDERS = (
    f"SELECT (SELECT id FROM approvals_plan AS plan WHERE business_key = %s AND {_IS_LIVE}), "
    f"(SELECT plan.id FROM {_LIVE_VALUES} AND kept.digest = %s LIMIT 1)"
)


def remember(action: Action) -> None:
    """Record the action's key. If it is new, give each earlier plan its value under it.

    That is the only work that grows with the number of plans. It resumes where it was stopped.
    """
    if not action.business_key or action.read_only:
        return
    if (key := _present(_keys_of(action.name), action)) is None:
        with seam.commit("remember_business_key"):
            # Every proposal shares this lock. So it has either committed, or will see the key.
            locks.to_change_policy_or_people()
            key, _ = BusinessKey.objects.get_or_create(
                action=action.name,
                names=sorted(set(action.business_key)),
                exact=action.business_key_exact,
            )
    while key.indexed_to is not None:
        _index_more(key)


def remember_all() -> None:
    """Do at the start what would otherwise hold up the first proposal after a change."""
    for action in actions.current().values():
        _index_missed(action)
        remember(action)


def digest_of(action: Action, arguments: Mapping[str, Any]) -> str | None:
    """Work out `Plan.business_key`, which the database keeps unique among live plans."""
    if not action.business_key:
        return None
    parts = {name: arguments.get(name) for name in action.business_key}
    if action.business_key_exact:
        return key_digests.by_name(action.name, parts, exact=True)
    return key_digests.by_place(action.name, map(parts.get, action.business_key))


def value_of(action: Action, arguments: Mapping[str, Any]) -> str | None:
    """Work out `KeyValue.digest` under the action's present key, if it has one."""
    if not action.business_key:
        return None
    parts = {name: arguments.get(name) for name in action.business_key}
    return key_digests.by_name(action.name, parts, exact=action.business_key_exact)


def values_under_every_key(plans: Sequence[Plan]) -> dict[str, list[str]]:
    """Work out what each plan's `KeyValue.digest` is, or could be, under each key of its action."""
    keys = sql.load(BusinessKey, "action", list({plan.action for plan in plans}))
    return {
        plan.id: [
            v for key in keys if key.action == plan.action for v in _possible_values(key, plan)
        ]
        for plan in plans
    }


def lock_names(plans: Sequence[Plan]) -> list[list[str]]:
    """Name the locks that `take` needs for each plan. The caller already holds the policy's."""
    keys = {name: _keys_of(name) for name in {plan.action for plan in plans}}
    names = []
    for plan in plans:
        vars(plan)[_LOCKED_KEYS] = keys[plan.action]
        digests = [plan.business_key] if plan.business_key else []
        for key in keys[plan.action]:
            digests += _possible_values(key, plan)
        names.append([f"business_key:{digest}" for digest in digests])
    return names


def take(plans: Sequence[Plan]) -> list[KeyValue]:
    """Refuse a duplicate, escalate a repeat, and return the rows to insert after the plans'.

    The caller holds the locks of these new plans, and no two of them share one.
    """
    every = [_NewKeys(plan) for plan in plans]
    used = _ever_used([each for keys in every for each in (keys.plan.business_key, keys.value)])
    for keys in every:
        if used & {keys.plan.business_key, keys.value}:
            keys.find_holders()
            keys.escalate_if_undone()
        keys.refuse_duplicate()
        keys.escalate_repeat()
        keys.plan.business_key = keys.column()
    return [row for keys in every for row in keys.rows()]


class _NewKeys:
    """The values of a new plan under its action's keys."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.action = plan, actions.named(plan.action)
        self.keys: list[BusinessKey] = vars(plan).pop(_LOCKED_KEYS)
        self.present = _present(self.keys, self.action)
        self.values = {key.id: _value(key, plan.arguments_with_defaults) for key in self.keys}
        self.value = self.values[self.present.id] if self.present else None
        self.holder_of_column: Plan | None = None
        self.holder_of_value: Plan | None = None

    def find_holders(self) -> None:
        """Find the live plan with the same `Plan.business_key`, and one with the same value."""
        [plan_ids] = sql.query(_HOLDERS, [self.plan.business_key, self.value])
        holders = [sql.get(Plan, plan_id) if plan_id else None for plan_id in plan_ids]
        self.holder_of_column, self.holder_of_value = holders

    def escalate_if_undone(self) -> None:
        """Have a person decide if the key is free only because its plan was undone."""
        if self.value and KeyValue.objects.filter(digest=self.value, plan__undone=True).exists():
            self.plan.escalation = AFTER_AN_UNDO
            self.plan.escalation_detail = (
                f"An operation with the same {', '.join(self.action.business_key)} was applied "
                "in a sequence that was then undone."
            )

    def refuse_duplicate(self) -> None:
        if holder := self._duplicated():
            # An amender may not be one of its readers.
            hidden = holder.private and self.plan.amended_by_id
            name = "A private plan" if hidden else _name(holder, self.plan)
            raise Duplicate(
                f"{name} has the same {', '.join(self.action.business_key)} "
                f"and is {_status(holder)}. {_advice(holder, self.plan)}"
            )

    def escalate_repeat(self) -> None:
        """Have a person decide if the plan may repeat one from before its key changed."""
        if holder := _earlier_holder(self.plan, self.keys) or self.holder_of_column:
            self.plan.escalation = ESCALATION
            # Approvers read this too.
            name = "A private plan" if holder.private else _name(holder, self.plan)
            self.plan.escalation_detail = (
                f"{name} is {_status(holder)}, and is the same as this one as "
                "far as can be told: the action's business key has changed since. If both are "
                "applied, it may be done twice."
            )

    def column(self) -> str | None:
        """Choose `Plan.business_key`. A live plan may hold it, with those parts by other names."""
        return self.value if self.holder_of_column else self.plan.business_key

    def rows(self) -> list[KeyValue]:
        return [
            KeyValue(plan_id=self.plan.id, digest=self.values[key.id], own=key is self.present)
            for key in self.keys
        ]

    def _duplicated(self) -> Plan | None:
        if self.present is None:
            return None
        # A process of the first release fills in the column, and writes no `KeyValue`.
        if holder := self.holder_of_column:
            try:
                if _value_in(self.present, holder) == self.value:
                    return holder
            except PlanAltered:
                return holder
        return self.holder_of_value


def repeated_by(plan: Plan) -> Plan | None:
    """Find the live plan that an escalated one repeats, for a person to compare them."""
    if plan.definition is None:
        return None
    return _earlier_holder(plan, _keys_of(plan.action))


def tell_apart(plan: Plan, other: Plan) -> bool:
    """Check whether two live plans were proposed under one key, which says that they differ."""
    if plan.business_key is None or other.business_key is None:
        return False
    if plan.definition is None:  # It cannot be sent, and is judged again when it can.
        return True
    try:
        return other.business_key == digest_of(plan.definition, other.arguments_with_defaults)
    except PlanAltered:
        return False


def possibly_new(names: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """Yield each set of a key's arguments that an earlier plan may lack."""
    for count in range(1, MAX_NEW_ARGUMENTS + 1):
        yield from combinations(names, count)


def _keys_of(action_name: str) -> list[BusinessKey]:
    return sql.load(BusinessKey, "action", [action_name])


def _present(keys: Iterable[BusinessKey], action: Action) -> BusinessKey | None:
    terms = (set(action.business_key), action.business_key_exact)
    return next((key for key in keys if (set(key.names), key.exact) == terms), None)


def _earlier_holder(plan: Plan, keys: Sequence[BusinessKey]) -> Plan | None:
    action = actions.named(plan.action)
    # To turn `business_key_exact` on is to say that plans differ, so only other names count.
    earlier = [key for key in keys if set(key.names) != set(action.business_key)]
    digests = [digest for key in earlier for digest in _possible_values(key, plan)]
    holder = _other_holder(plan, digests, own=True)
    if holder or (present := _present(keys, action)) is None:
        return holder
    # If a part was renamed, the plans that had a key have just been compared in full.
    renamed = any(name not in plan.arguments_with_defaults for key in earlier for name in key.names)
    return _other_holder(plan, list(_partial_values(present, plan)), own=False, keyless=renamed)


def _index_more(key: BusinessKey) -> None:
    # The status is left out of the query, so that the database walks the IDs and sorts nothing.
    later = Plan.objects.filter(action=key.action, id__gt=key.indexed_to).order_by("id")
    columns = ("action", "version", "status", "canonical", "digest")
    plans = list(later.only(*columns)[:PLANS_PER_COMMIT])
    values = []
    for plan in plans:
        with suppress(PlanAltered):  # Its column still holds the key that it was proposed under.
            if plan.status in LIVE:
                values.append(KeyValue(plan=plan, digest=_value_in(key, plan), own=False))
    unfinished = BusinessKey.objects.filter(id=key.id, indexed_to=key.indexed_to)
    with seam.commit("index_business_key"):
        # If another process has got further, this one carries on from there.
        if unfinished.update(indexed_to=plans[-1].id if plans else None):
            KeyValue.objects.bulk_create(values, ignore_conflicts=True)
    key.refresh_from_db()


def _index_missed(action: Action) -> None:
    """Give values to the plans that a process of the first release wrote after the upgrade."""
    keys = list(BusinessKey.objects.filter(action=action.name, indexed_to=None))
    if not keys:
        return
    has_values = Exists(KeyValue.objects.filter(plan=OuterRef("id")))
    missed = Plan.objects.filter(~has_values, action=action.name, status__in=LIVE)
    values = []
    for plan in missed.iterator():
        own = plan.business_key is not None  # Under which key is not recorded, so under each.
        with suppress(PlanAltered):
            values += [KeyValue(plan_id=plan.id, digest=_value_in(k, plan), own=own) for k in keys]
    if values:
        with seam.commit("index_business_key"):
            KeyValue.objects.bulk_create(values, ignore_conflicts=True)


def _value_in(key: BusinessKey, stored: Plan) -> str:
    """Digest a stored plan. Its defaults can take a query, so they are read only if needed."""
    given = stored.document.arguments
    return _value(key, given if given.keys() >= set(key.names) else stored.arguments_with_defaults)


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


def _partial_values(key: BusinessKey, plan: Plan) -> Iterator[str]:
    """Digest the plan as it would have been before some of the key's arguments were introduced."""
    arguments = plan.arguments_with_defaults
    given = [name for name in key.names if arguments.get(name) is not None]
    for new in possibly_new(given):
        if len(new) < len(given):
            yield _value(key, {name: arguments[name] for name in given if name not in new})


def _ever_used(digests: Iterable[str | None]) -> set[str]:
    """Find which of these any plan has had, live or not. Nearly always there is none."""
    if not (wanted := list(filter(None, digests))):
        return set()
    marks = ", ".join(["%s"] * len(wanted))
    found = sql.query(
        f"SELECT business_key FROM approvals_plan WHERE business_key IN ({marks}) "
        f"UNION ALL SELECT digest FROM approvals_keyvalue WHERE digest IN ({marks})",
        wanted * 2,
    )
    return {digest for (digest,) in found}


def _other_holder(
    plan: Plan, digests: Sequence[str], *, own: bool, keyless: bool = False
) -> Plan | None:
    """Find another live plan with one of these values. `keyless` asks for one that had no key."""
    if not digests:
        return None
    found = sql.query(
        f"SELECT plan.id FROM {_LIVE_VALUES} AND plan.id <> %s AND kept.own = %s "
        f"AND kept.digest IN ({', '.join(['%s'] * len(digests))}) "
        f"{'AND plan.business_key IS NULL ' if keyless else ''}LIMIT 1",
        [plan.id, own, *digests],
    )
    return sql.get(Plan, found[0][0]) if found else None


def _advice(holder: Plan, plan: Plan) -> str:
    if not holder.open or holder.definition:
        return "Do not propose this again under another ID."
    stranded = "It cannot be sent, because its action has changed."
    if holder.agent_id == plan.agent_id:
        return f"{stranded} Withdraw it first, and then propose this again."
    return f"{stranded} It must be withdrawn or declined, or expire, before this can be proposed."


def _name(holder: Plan, plan: Plan) -> str:
    own = holder.agent_id == plan.agent_id
    return f"Operation {holder.operation_id}" if own else "Another agent's operation"


def _status(holder: Plan) -> str:
    return holder.status.replace("_", " ")
