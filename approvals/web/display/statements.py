"""Draw SQL statement by statement, and list the dangers in a plan's SQL."""

from collections.abc import Iterator

from approvals.web.display import code, sql
from approvals.web.display.budget import Budget
from approvals.web.display.places import Place
from approvals.web.display.text import escaped


def draw(text: str, language: str, budget: Budget) -> str:
    found = budget.read_sql(text, language)
    if not budget.take(3 * len(found)):
        return code.plain_block(text)
    items, line = [], 1
    for number, each in enumerate(found, 1):
        tone = "bad" if each.dangers else "warn" if each.kind == sql.NOT_UNDERSTOOD else ""
        badges = "".join(f' <span class="badge bad">{escaped(it)}</span>' for it in each.dangers)
        if each.kind == sql.NOT_UNDERSTOOD:
            badges += ' <span class="badge warn">Read it yourself</span>'
        part = text[each.start : each.end]
        heading = f"<p>{number}. <strong>{escaped(each.kind)}</strong>{badges}</p> "
        items.append(f'<li class="{tone}">{heading}{code.block(part, language, budget, line)}</li>')
        line += part.count("\n")
    return f'<ol class="statements">{"".join(items)}</ol>'


def within(place: Place, budget: Budget) -> Iterator[tuple[str, int, sql.Statement]]:
    """Yield each SQL statement in a value, with its field's name and its number there."""
    children = place.children()
    replaced = {old.name for each in children if (old := each.old_sibling())}
    for child in children:
        if not isinstance(child.value, str):
            yield from within(child, budget)
        elif child.name not in replaced and (language := child.language()) in sql.DIALECTS:
            for number, statement in enumerate(budget.read_sql(child.value, str(language)), 1):
                yield child.name, number, statement
