"""Draw any JSON value in full, so that no two different values look the same."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace

from approvals.pointers import ABSENT
from approvals.references import FROM
from approvals.web.display import code, diffs, sql, statements, tables, text
from approvals.web.display.budget import Budget
from approvals.web.display.places import Place, Taken
from approvals.web.display.text import escaped, remark
from effects.text import counted

# Of a fact or a result, such as the whole file that an edit is made to.
MAX_UNFOLDED_LINES = 12
# A browser takes seconds to lay out thousands of rows.
ITEMS_IN_A_PART = 200
_DEFAULT = "not sent: the provider's default"


class Drawing:
    """Writes HTML for the values of one view."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget

    def value(self, place: Place, *, in_a_cell: bool = False) -> str:
        value = place.value
        if value is ABSENT:
            return remark("absent")
        if isinstance(value, Taken):
            return self._taken(place, value, in_a_cell=in_a_cell)
        if value and isinstance(value, dict):
            html = self.fields(place)
        elif value and isinstance(value, list):
            html = self._list(place)
        elif money := place.money():
            html = _money(place, money, in_a_cell=in_a_cell)
        elif isinstance(value, str):
            html = self._text(place, in_a_cell=in_a_cell)
        else:
            html = _literal(value)
        return html + remark(_DEFAULT) if place.is_default else html

    def fields(self, place: Place) -> str:
        members = place.members()
        olds = {each.name: old for each in members if (old := each.old_sibling())}
        # An old text is shown in its diff, unless it has a diff or a remark of its own.
        in_diffs = {old.name for old in olds.values() if not old.is_default}

        def field(member: Place) -> str:
            name = text.label(member.name, member.shape.title)
            if old := olds.get(member.name):
                name = f"{text.label(old.name, old.shape.title)} → {name}"
            return row(name, self.value(member))

        shown = [each for each in members if each.name not in in_diffs or each.replaces()]
        drawn = self.while_the_budget_lasts(shown, field)
        if rest := shown[len(drawn) :]:
            names = [each.name for new in rest for each in (olds.get(new.name), new) if each]
            drawn.append(row("", self.as_json({name: place.value[name] for name in names})))
        return f'<dl class="fields">{"".join(drawn)}</dl>'

    def while_the_budget_lasts(
        self, places: Sequence[Place], draw: Callable[[Place], str], elements: int = 1
    ) -> list[str]:
        drawn = []
        for place in places:
            if not self.budget.take(elements):
                break
            drawn.append(draw(place))
        return drawn

    def as_json(self, rest: list[object] | dict[str, object]) -> str:
        """Show what the budget has no markup left for."""
        compact = json.dumps(rest, ensure_ascii=False, separators=(",", ":"), default=_as_signed)
        return f'<p class="remark">{len(rest):,} more, as JSON:</p>{code.plain_block(compact)}'

    def _taken(self, place: Place, taken: Taken, *, in_a_cell: bool) -> str:
        step, pointer = taken.reference.step, taken.reference.pointer
        part = f"<code>{escaped(pointer)}</code> in the" if pointer else "The whole"
        source = f'<span class="taken">{part} result of step "{escaped(step)}"</span>'
        if taken.passed is ABSENT:
            return source + remark("no value has been passed")
        passed = replace(place, value=taken.passed, given=taken.passed)
        return f"{self.value(passed, in_a_cell=in_a_cell)}{remark('passed on:')} {source}"

    def _list(self, place: Place) -> str:
        items = place.children()
        if columns := tables.columns_of(place, items):
            drawn = self.while_the_budget_lasts(
                items, lambda item: tables.row(item, columns, self._cell), len(columns) + 1
            )
            html = _folded(
                drawn, lambda rows, start: tables.table(place, columns, rows, totals=not start)
            )
        else:
            drawn = self.while_the_budget_lasts(items, lambda item: f"<li>{self.value(item)}</li> ")
            html = _folded(drawn, _numbered)
        rest = place.value[len(drawn) :]
        count = f'<p class="remark">{counted(len(items), "item")}</p> ' if len(items) > 1 else ""
        return count + html + (self.as_json(rest) if rest else "")

    def _cell(self, place: Place) -> str:
        return self.value(place, in_a_cell=True)

    def _text(self, place: Place, *, in_a_cell: bool) -> str:
        value, language, parts = place.value, place.language(), []
        if replaced := place.replaces():
            if place.old_sibling() is None:
                parts.append(
                    f'<p class="remark">Compared with <code>{escaped(replaced[0])}</code></p>'
                )
            parts.append(diffs.draw(replaced[1], value, language, self.budget))
        if language in sql.DIALECTS and value:
            parts.append(statements.draw(value, language, self.budget))
        elif not parts and (language or "\n" in value) and value:
            parts.append(code.block(value, language, self.budget))
        if place.context.is_background and (lines := value.count("\n")) > MAX_UNFOLDED_LINES:
            parts = [f"<details><summary>{counted(lines, 'line')}</summary>", *parts, "</details>"]
        if parts:
            return "".join(parts) + ("" if replaced else remark(*text.easy_to_miss(value)))
        is_declared = in_a_cell and place.shape.schema.get("type") == "string"
        mistakable = "text" if text.could_be_mistaken(value) and not is_declared else ""
        quoted = f"<q>{escaped(value, multiline=True)}</q>"
        return quoted + remark(mistakable, *text.easy_to_miss(value))


def row(label: str, html: str) -> str:
    return f"<div><dt>{label}</dt> <dd>{html}</dd></div> "


def _as_signed(taken: Taken) -> dict[str, object]:
    signed = {FROM: taken.reference.step, "pointer": taken.reference.pointer}
    return {**signed} if taken.passed is ABSENT else {**signed, "passed": taken.passed}


def _folded(items: list[str], wrap: Callable[[list[str], int], str]) -> str:
    """Show the first items, and the others in parts that open. `wrap` also gets a part's start."""
    parts = [wrap(items[:ITEMS_IN_A_PART], 0)]
    for start in range(ITEMS_IN_A_PART, len(items), ITEMS_IN_A_PART):
        part = items[start : start + ITEMS_IN_A_PART]
        summary = f"<summary>Items {start + 1:,} to {start + len(part):,}</summary>"
        parts.append(f"<details>{summary}{wrap(part, start)}</details>")
    return "".join(parts)


def _numbered(items: list[str], start: int) -> str:
    return f'<ol class="items" start="{start + 1}">{"".join(items)}</ol>'


def _literal(value: object) -> str:
    written = json.dumps(value)
    words = {"null": "no value", "[]": "empty list", "{}": "empty object"}
    return f"<code>{written}</code>{remark(words.get(written, ''))}"


def _money(place: Place, money: str, *, in_a_cell: bool) -> str:
    signed = escaped(json.dumps(place.value))
    amount = f'<data class="money" value="{signed}">{escaped(money)}</data>'
    if in_a_cell:
        return amount
    how = f"{signed} minor units" if place.in_minor_units else f"written {signed}"
    return f'{amount} <span class="remark">{how}</span>'
