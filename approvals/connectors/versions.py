"""The version of a defined action: a digest of what decides its request, verdict and safety.

The first release digested the whole definition. That version stays registered beside this one,
and is kept in a file, so that its plans outlive a later change of title too.
"""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from approvals import expressions
from approvals.conf import home
from approvals.connectors.defined import DefinedAction
from approvals.connectors.definitions import FactsDefinition
from approvals.connectors.oauth import Token
from approvals.connectors.verdicts import with_lower_case_headers
from approvals.hints import Hints
from approvals.tomlfiles import Table
from effects import canonical

FILE = "action-versions.json"
CHARACTERS = 16
_HINTS = (*Hints.model_fields, "warnings")
_WITHOUT_MEANING = {
    *("title", "description", "at_once", "hide", "client_secret"),
    *("timeout_seconds", "settle_within_seconds", "reads", "tools", "from_results", "records"),
    *_HINTS,
}


def assign(
    action: DefinedAction,
    tables: Sequence[Table],
    first_release: object,
    tokens: Mapping[str, Token],
) -> None:
    """Set the action's version, and the one that the first release gave the same definition."""
    addresses = action.connector.variables.addresses
    meanings = [_meaning(table, tokens) for table in tables]
    action.version = _digest([meanings, action.arguments.meaning, addresses])
    action.first_version = _digest([first_release, addresses]) if first_release else None


def as_first_released(table: Table, *without: str) -> dict[str, Any]:
    """Dump a table without the later keys that mean nothing for a version."""
    content = table.content("at_once", "hide", "from_results", "records", *_HINTS, *without)
    content.get("send", {}).pop("reference", None)
    return content


def remember_earlier(actions: Sequence[DefinedAction], folder: Path) -> dict[str, set[str]]:
    """Keep, and return by action, the first release's versions that mean what it means now."""
    path, kept = folder / FILE, {}
    with suppress(OSError, ValueError, AttributeError):
        kept = {key: str(version) for key, version in json.loads(path.read_bytes()).items()}
    writes = [action for action in actions if action.first_version and not action.read_only]
    # Without its variables, an action has versions that no plan was made with.
    known = {
        _key(each): each.first_version for each in writes if not each.connector.variables.faults
    }
    if known.keys() - kept.keys():
        with suppress(OSError):  # Only a later change of title would suffer.
            home.write(path, json.dumps(known | kept, indent=2, sort_keys=True))
    return {
        each.name: {str(each.first_version), kept.get(_key(each), str(each.first_version))}
        for each in writes
    }


def _key(action: DefinedAction) -> str:
    return f"{action.name} {action.version}"


def _meaning(table: Table, tokens: Mapping[str, Token]) -> dict[str, Any]:
    meaning = {}
    for name, field in type(table).model_fields.items():
        value = getattr(table, name)
        if name in _WITHOUT_MEANING or field.alias == "schema" or value == field.default:
            continue
        if isinstance(value, Table):
            value = _meaning(value, tokens)
        elif name == "auth":
            value = _meaning(tokens[value].definition, tokens)
        elif name == "headers":
            value = {header.lower(): text for header, text in value.items()}
        elif name == "header":
            value = value.lower()
        elif name.endswith("_when"):
            value = _expression(value)
        elif name == "values":
            value = {fact: _expression(source) for fact, source in value.items()}
        elif name in ("business_key", "recheck", "changed_in_sequence", "rejected_on"):
            value = sorted(set(value))
        meaning[name] = value
    if isinstance(table, FactsDefinition):
        meaning.setdefault("recheck", sorted(table.values))
    return meaning


def _expression(source: str) -> list[str]:
    return expressions.tokens(with_lower_case_headers(source))


def _digest(value: object) -> str:
    return canonical.digest(canonical.encode(value))[:CHARACTERS]
