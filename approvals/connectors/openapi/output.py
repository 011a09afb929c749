"""Write drafts as TOML, with a comment wherever the owner must decide. Pure."""

import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

import tomli_w

from approvals.connectors.openapi.access import Access
from approvals.connectors.openapi.drafts import KEY_NAME, Draft
from approvals.connectors.openapi.words import identifier, prose
from effects.text import visible

WIDTH = 100
MAX_TITLE_CHARACTERS = 80


def text(access: Access, drafts: list[Draft]) -> str:
    blocks = [_introduction(access)]
    blocks += [_table(["auth", name], table) for name, table in access.auth.items()]
    names: list[str] = []
    for draft in drafts:
        operation = draft.operation
        route = f"{operation.method.lower()} {operation.path}"
        names.append(identifier(operation.operation_id or route, names))
        blocks += _definition(names[-1], draft)
    # The escapes that `visible` writes are TOML's own, so no value changes.
    return visible("\n".join(blocks), multiline=True)


def _introduction(access: Access) -> str:
    title = prose(access.document.at("/info/title"), MAX_TITLE_CHARACTERS) or "an API document"
    lines = [
        f"Imported from {title}. Check each URL, since your credentials go there, and each "
        "description, since agents read it. Remove the arguments that agents should not choose.",
        *access.notes,
    ]
    if access.variables:
        lines.append("Set these variables. Rename any that you already use for something else.")
    return _comments(lines + [f"{name}: {meaning}" for name, meaning in access.variables.items()])


def _definition(name: str, draft: Draft) -> Iterator[str]:
    operation = draft.operation
    title = prose(operation.summary.partition(". ")[0], MAX_TITLE_CHARACTERS)
    description = prose(operation.description) or prose(operation.summary)
    words = {"title": title, "description": "" if description == title else description}
    words = {key: value for key, value in words.items() if value}
    sign_in = [] if draft.signs_in else [_about_sign_in(draft)]
    path = ["reads" if draft.is_read else "actions", name]
    if draft.is_read:
        yield _table(path, words | draft.request, sign_in)
    else:
        yield _table(path, words, _about_repeats(draft))
        yield _table([*path, "send"], draft.request, [*sign_in, _about_verdicts(draft)])
    yield _table([*path, "schema"], draft.schema, draft.notes)


def _about_sign_in(draft: Draft) -> str:
    if any(draft.operation.security):
        return "Decide: how to sign in. An action can use none of the document's ways."
    return "Decide: how to sign in, if at all. The document states no way."


def _about_repeats(draft: Draft) -> Iterator[str]:
    yield "Decide: money and payee, if this moves money, and business_key, if it must happen once."
    yield (
        "Decide: how a lost reply is settled. It goes to an operator unless you add a probe, or "
        "idempotency if the provider honours a key."
    )
    if draft.key_header:
        yield f"The header {draft.key_header} may be for such a key."
    for name in filter(KEY_NAME.search, draft.schema.get("properties", ())):
        yield f"The argument {name} may be for such a key. If so, send {{key}} in its place."


def _about_verdicts(draft: Draft) -> str:
    statuses = prose(", ".join(filter(str.isdigit, draft.operation.responses)), 200)
    return (
        "Decide: which replies prove that it was done (applied_when), and which that nothing was "
        "(refused_when, retry_when)." + (f" The document lists {statuses}." if statuses else "")
    )


def _table(path: list[str], values: dict[str, Any], comments: Iterable[str] = ()) -> str:
    """Write a table, with comments under its heading."""
    heading = f"[{'.'.join(path)}]\n"
    for name in reversed(path):
        values = {name: values}
    return heading + _comments(comments) + tomli_w.dumps(values).removeprefix(heading)


def _comments(paragraphs: Iterable[str]) -> str:
    return "".join(
        f"# {line}\n"
        for paragraph in dict.fromkeys(paragraphs)
        for line in textwrap.wrap(paragraph, WIDTH - 2, break_on_hyphens=False)
    )
