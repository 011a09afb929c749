"""Draw only what differs between two plans' values: the fields, the cells and the lines."""

from collections.abc import Iterator

from approvals.web.display import diffs, tables, text
from approvals.web.display.places import Place
from approvals.web.display.values import Drawing, row
from effects.text import counted

Pair = tuple[Place | None, Place | None]


def draw(old: Place, new: Place, drawing: Drawing) -> str:
    """Draw how two objects differ, or return "" if they do not."""
    names = new.shape.ordered([*new.value, *old.value])
    pairs = [(old.member(name), new.member(name)) for name in names]
    rows = [
        row(text.label(now.name, now.shape.title), _value(was, now, drawing))
        for was, now in pairs
        if _differ(was, now)
    ]
    return f'<dl class="fields">{"".join(rows)}</dl>' if rows else ""


def _differ(old: Place, new: Place) -> bool:
    return _key(old) != _key(new) or old.money() != new.money()


def _key(place: Place) -> str:
    """Spell a value so that `1`, `1.0` and `true` differ, and so do two orders of a map."""
    return repr(place.given)


def _value(old: Place, new: Place, drawing: Drawing, *, in_a_cell: bool = False) -> str:
    kinds = {type(old.value), type(new.value)}
    if drawing.budget.take() and old.value and new.value:
        if kinds == {dict} and (fields := draw(old, new, drawing)):
            return fields
        if kinds == {list} and (items := _list(old, new, drawing)):
            return items
        if kinds == {str} and "\n" in old.value + new.value:
            return diffs.draw(old.value, new.value, new.language(), drawing.budget)
    was, now = (drawing.value(each, in_a_cell=in_a_cell) for each in (old, new))
    return f"{_removed(was)} {_added(now)}"


def _list(old: Place, new: Place, drawing: Drawing) -> str:
    pairs = list(_changed_items(old.children(), new.children()))
    items = [each for pair in pairs for each in pair if each]
    columns = tables.columns_of(new, items)
    if not (pairs and drawing.budget.take(len(pairs) * (len(columns) + 1))):
        return ""
    same = len(new.value) - sum(1 for _, now in pairs if now)
    rest = f'<p class="remark">{counted(same, "other item")} unchanged</p>' if same else ""
    if columns:
        return tables.table(new, columns, [_row(*pair, columns, drawing) for pair in pairs]) + rest
    rows = []
    for was, now in pairs:
        if was and now:
            rows.append(row(f"item {now.number}", _value(was, now, drawing)))
        elif item := was or now:
            mark = _added if now else _removed
            rows.append(row(f"item {item.number}", mark(drawing.value(item))))
    return f'<dl class="fields">{"".join(rows)}</dl>{rest}'


def _changed_items(old: list[Place], new: list[Place]) -> Iterator[Pair]:
    for same, olds, news in diffs.align([*map(_key, old)], [*map(_key, new)]):
        if not same:
            yield from _paired([old[n] for n in olds], [new[n] for n in news])


def _paired(olds: list[Place], news: list[Place]) -> Iterator[Pair]:
    """Pair each item with its edited self. Where items were also added or removed, do not guess."""
    if len(olds) == len(news):
        yield from zip(olds, news, strict=True)
    else:
        yield from ((each, None) for each in olds)
        yield from ((None, each) for each in news)


def _row(
    old: Place | None, new: Place | None, columns: list[tables.Column], drawing: Drawing
) -> str:
    def cell(place: Place) -> str:
        before = old.member(place.name) if old and new else place
        if _differ(before, place):
            return _value(before, place, drawing, in_a_cell=True)
        return drawing.value(place, in_a_cell=True)

    item = new or old
    assert item
    return tables.row(item, columns, cell, "" if old and new else "added" if new else "removed")


def _removed(html: str) -> str:
    return f'<del><span class="visually-hidden">Before: </span>{html}</del>'


def _added(html: str) -> str:
    return f'<ins><span class="visually-hidden">After: </span>{html}</ins>'
