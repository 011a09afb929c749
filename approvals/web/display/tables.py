"""Draw a list of like objects as a table. The action's lines also get their totals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from html import escape

from approvals.hints import Lines
from approvals.web.display import text
from approvals.web.display.places import Context, Place
from approvals.web.display.text import escaped
from effects.money import format_money
from effects.text import visible

MAX_COLUMNS = 16
# Objects are alike if they fill this share of the table's cells.
MIN_FILLED = 0.5


@dataclass(frozen=True)
class Column:
    name: str
    title: str
    attributes: str  # Of each of its cells.


def columns_of(place: Place, items: Sequence[Place]) -> list[Column]:
    """Lay out the columns, if the items are like objects with no code or diff in them."""
    if not all(isinstance(item.value, dict) and item.value for item in items):
        return []
    shape = place.shape.item()
    names = shape.ordered(name for item in items for name in item.value)
    filled = sum(len(item.value) for item in items)
    if not 0 < len(names) <= MAX_COLUMNS or filled < MIN_FILLED * len(names) * len(items):
        return []
    columns = []
    for name in names:
        cells = [item.member(name) for item in items if name in item.value]
        if any(isinstance(c.value, str) and (c.replaces() or c.language()) for c in cells):
            return []
        is_number = all(type(cell.value) in (int, float) or cell.money() for cell in cells)
        title = shape.member(name).title
        # On a phone, this stands in for the header.
        short = escape(visible((title or name)[:30]))
        columns.append(
            Column(name, title, f' data-label="{short}"' + ' class="number"' * is_number)
        )
    return columns


def row(
    item: Place, columns: Sequence[Column], cell: Callable[[Place], str], change: str = ""
) -> str:
    """Write one row. `change` is "added" or "removed" if an amendment did that to it."""
    cells = [f"<td{each.attributes}>{cell(item.member(each.name))}</td> " for each in columns]
    if item.parent and (lines := _lines_of(item.parent)):
        minor = _minor(lines.value_of(item.value, item.context.currency), item.context)
        total = _money(minor, item.context) + _share(minor, item.context)
        cells.append(f'<td class="number total">{total}</td> ')
    marked = f' class="{change}"' if change else ""
    heading = f'<th scope="row">{item.number}{text.remark(change)}</th> '
    return f"<tr{marked}>{heading}{''.join(cells)}</tr>"


def table(
    place: Place, columns: Sequence[Column], rows: Sequence[str], *, totals: bool = True
) -> str:
    lines = _lines_of(place)
    heads = "".join(
        f"<th{each.attributes}>{text.label(each.name, each.title)}</th> " for each in columns
    )
    if lines:
        heads += f'<th class="number">Line total{text.remark("and its share")}</th> '
    head = f'<thead><tr><th><span class="visually-hidden">Number</span></th> {heads}</tr></thead>'
    foot = _totals(lines, place.context, len(columns) + 1) if lines and totals else ""
    body = f"<tbody>{''.join(rows)}</tbody>"
    html = f'<table class="values">{head}{body}{foot}</table>'
    return f'<div class="scrolls" tabindex="0">{html}</div>'


def _lines_of(place: Place) -> Lines | None:
    return place.shape.lines if place.context.minor_per_unit else None


def _totals(lines: Lines, context: Context, span: int) -> str:
    total = _minor(lines.sum_of(context.arguments, context.currency), context)
    rows = [("All the lines add up to", total, "")]
    if total is not None and context.amount_minor and (excess := total - context.amount_minor):
        how = "more" if excess > 0 else "less"
        rows.append(("The plan's amount is", context.amount_minor, ""))
        rows.append((f"The lines are {how} by", abs(excess), "bad" if excess > 0 else "warn"))
    cells = "".join(
        f'<tr class="{tone}"><th scope="row" colspan="{span}">{words}</th> '
        f'<td class="number">{_money(minor, context)}</td></tr>'
        for words, minor, tone in rows
    )
    return f"<tfoot>{cells}</tfoot>"


def _minor(value: Fraction | None, context: Context) -> int | None:
    return None if value is None else round(value * (context.minor_per_unit or 1))


def _money(minor: int | None, context: Context) -> str:
    if minor is None:
        return text.remark("cannot be worked out")
    return f'<span class="money">{escaped(format_money(minor, context.currency or ""))}</span>'


def _share(minor: int | None, context: Context) -> str:
    """Draw a line's share of the amount, so that one which is out of scale stands out."""
    share = min(100 * max(minor or 0, 0) // (context.amount_minor or 1), 100)
    return f'<meter max="100" value="{share}" aria-hidden="true"></meter>'
