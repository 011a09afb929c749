"""Work out which arguments made the business key of each live plan.

The first release stored only a digest of their values. The definition may have changed since, or
may change together with this upgrade, so the names are found by trying the plan's arguments.
"""

import json
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice, permutations
from typing import Any

from django.apps.registry import Apps
from django.db import migrations

from approvals.authority import key_digests

LIVE = ("awaiting_approval", "approved", "in_progress", "unknown", "quarantined", "applied")
# Enough for a key of three among 58 arguments, or of four among 22. It takes a few seconds.
MAX_TRIES = 200_000
ROWS_PER_QUERY = 1000

Names = tuple[str, ...]


def record_keys(apps: Apps, schema_editor: object) -> None:
    Plan, BusinessKey, KeyValue = (
        apps.get_model("approvals", name) for name in ("Plan", "BusinessKey", "KeyValue")
    )
    known: dict[str, set[Names]] = defaultdict(set)
    not_found, values = set(), []
    keyed = Plan.objects.filter(status__in=LIVE, business_key__isnull=False)
    rows = keyed.values_list("id", "action", "business_key", "canonical")
    for plan_id, action, digest, text in rows.iterator(ROWS_PER_QUERY):
        try:
            arguments = dict(json.loads(text)["arguments"])
        except (ValueError, KeyError, TypeError):
            continue  # It has been altered, which `audit verify` reports.
        found = matching(known[action], action, arguments, digest)
        if not found and (action, *arguments) not in not_found:
            found = search(action, arguments, digest)
            known[action].update(found)
            if not found:
                not_found.add((action, *arguments))
        parts = ({name: arguments.get(name) for name in names} for names in found)
        digests = {key_digests.by_name(action, each, exact=False) for each in parts}
        values += [KeyValue(plan_id=plan_id, digest=each, own=True) for each in digests]
        if len(values) >= ROWS_PER_QUERY:
            KeyValue.objects.bulk_create(values)
            values = []
    KeyValue.objects.bulk_create(values)
    for action, keys in known.items():
        for names in keys:
            BusinessKey.objects.get_or_create(action=action, names=sorted(names), exact=False)


def search(action: str, arguments: dict[str, Any], digest: str) -> list[Names]:
    """Find the shortest lists of names that give the digest. Equal arguments make several."""
    for length in range(1, len(arguments) + 1):
        candidates = list(islice(permutations(arguments, length), MAX_TRIES))
        found = matching(candidates, action, arguments, digest)
        if found or len(candidates) == MAX_TRIES:
            return found
    return []


def matching(
    candidates: Iterable[Names], action: str, arguments: dict[str, Any], digest: str
) -> list[Names]:
    return [
        names
        for names in candidates
        if key_digests.by_place(action, map(arguments.get, names)) == digest
    ]


class Migration(migrations.Migration):
    dependencies = [("approvals", "0002_business_keys")]

    operations = [migrations.RunPython(record_keys, migrations.RunPython.noop)]
