"""Changes one table of a policy file, and leaves every other byte as it is. Pure.

tomlkit edits the keys of a table. It is not given the whole file, because it would regroup rules
and caps that alternate, and it counts the comment above a table as part of the table before.
"""

import re
import tomllib
from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any

import tomli_w
import tomlkit
from tomlkit.items import Item

#: Where a table is: `("rule", 0)`, `("rule", 0, "stage", 1)`, `("cap", 2)`, `("administration",)`.
Place = tuple[Any, ...]

_HEADER = re.compile(r"""^[ \t]*\[\[?[ \t]*["']?(?:rule|cap|administration)\b.*\n""", re.MULTILINE)
_ORDER = ("rule", "cap", "administration")


@dataclass(eq=False)
class _Section:
    place: Place
    gap: str = ""  # Blank lines, and comments that stand apart. They stay when the table goes.
    head: str = ""  # The header, with the comment directly above it.
    body: str = ""


def values(text: str, place: Place) -> dict[str, Any]:
    found: Any = tomllib.loads(text)
    for step in place:
        found = found[step] if isinstance(step, int) else found.get(step, {})
    return dict(found)


def update(text: str, place: Place, changes: Mapping[str, Any]) -> str:
    """Set some keys of a table. None removes a key, and an equal value keeps its spelling."""
    old = values(text, place)
    if not (changes := {key: new for key, new in changes.items() if _differs(old.get(key), new)}):
        return text
    sections = _split(_with_headers(text, place))
    for section in sections:
        if section.place == (*place, "arguments") and "arguments" in changes:
            wanted = dict.fromkeys(old["arguments"]) | (changes.pop("arguments") or {})
            section.body = _edited(section.body, wanted)
    own = next(section for section in sections if section.place == place)
    own.body = _edited(own.body, changes)
    return _join(sections)


def add(text: str, kind: Place, table: Mapping[str, Any]) -> str:
    """Add a table after the last of its kind, such as `("cap",)` or `("rule", 0, "stage")`."""
    sections = _split(_with_headers(text, kind))
    kinds_before = [(name,) for name in _ORDER[: _ORDER.index(kind[0]) + 1]]
    choices = [kind[:2], *reversed(kinds_before)]
    before = next(filter(None, (_within(sections, each) for each in choices)), sections[:-1])
    gap = "\n" if before[-1].head or before[-1].body else ""
    section = _Section(kind, gap, _header(kind), _edited("", table))
    sections.insert(sections.index(before[-1]) + 1, section)
    return _join(sections)


def add_stage_from(text: str, rule: Place, name: str, keys: Sequence[str]) -> str:
    """Move some keys of a rule into a new stage, with the comments at the ends of their lines."""
    own = next(each for each in _split(_with_headers(text, rule)) if each.place == rule)
    written = tomlkit.parse(own.body)
    moved = {key: written.item(key) for key in keys if key in written}
    return add(update(text, rule, dict.fromkeys(keys)), (*rule, "stage"), {"name": name, **moved})


def remove(text: str, place: Place) -> str:
    """Remove a table with its stages, and the comments in them and directly above them."""
    sections = _split(_with_headers(text, place))
    for section in _within(sections, place):
        section.head = section.body = ""
        section.gap = section.gap if section.gap.strip() else ""
    return _join(sections)


def move_up(text: str, place: Place) -> str:
    """Exchange a rule, stage or cap with the one before it."""
    sections = _split(_with_headers(text, place))
    moved, passed = _within(sections, place), _within(sections, (*place[:-1], place[-1] - 1))
    moved[0].gap, passed[0].gap = passed[0].gap, moved[0].gap
    others = [section for section in sections if section not in moved]
    index = others.index(passed[0])
    return _join([*others[:index], *moved, *others[index:]])


def _within(sections: list[_Section], place: Place) -> list[_Section]:
    return [section for section in sections if section.place[: len(place)] == place]


def _join(sections: list[_Section]) -> str:
    return "".join(each.gap + each.head + each.body for each in sections).rstrip("\n") + "\n"


def _split(text: str) -> list[_Section]:
    """Cut valid, normalised text at its headers. The first and last sections have none."""
    sections, start = [_Section(())], 0
    latest: dict[Place, int] = {}
    for header in _HEADER.finditer(text):
        if _is_toml(before := text[start : header.start()]):  # Otherwise it is inside a value.
            sections[-1].body, gap, comment = _divide(before)
            sections.append(_Section(_place(header[0], latest), gap, comment + header[0]))
            start = header.end()
    # With a blank line added, the last comment is no table's heading. `_join` drops that line.
    sections[-1].body, gap, _ = _divide(text[start:] + "\n")
    return [*sections, _Section((), gap)]


def _divide(text: str) -> tuple[str, str, str]:
    """Divide what is between two headers: the first table's, neither's, and the second table's.

    A comment belongs to the table that it touches. If it touches both, it belongs to the second.
    """
    body, rest = _cut_after_last_value(text)
    if not (blank := list(re.finditer(r"^[ \t]*\n", rest, re.MULTILINE))):
        return body, "", rest
    start, end = blank[0].start(), blank[-1].end()
    return body + rest[:start], rest[start:end], rest[end:]


def _cut_after_last_value(text: str) -> tuple[str, str]:
    lines = [f"{line}\n" for line in text.split("\n")[:-1]]
    end = len(lines)
    while end and lines[end - 1].strip()[:1] in ("", "#"):
        # The last line of a long string can look like a comment.
        if re.search("'''|\"\"\"", lines[end - 1]) and not _is_toml("".join(lines[: end - 1])):
            break
        end -= 1
    return "".join(lines[:end]), "".join(lines[end:])


def _place(header: str, latest: dict[Place, int]) -> Place:
    """Work out where a header's table is. `latest` has the last index of each list so far."""
    place: Place = ()
    table: Any = tomllib.loads(header)
    while table:
        ((key, table),) = table.items()
        place += (key,)
        if isinstance(table, list):
            latest[place], table = latest.get(place, -1) + 1, None
        if place in latest:
            place += (latest[place],)
    return place


def _is_toml(text: str) -> bool:
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return False
    return True


def _header(kind: Place) -> str:
    name = ".".join(step for step in kind if isinstance(step, str))
    return f"[{name}]\n" if name == "administration" else f"[[{name}]]\n"


def _with_headers(text: str, place: Place) -> str:
    """Give headers to the tables on the way to a place, if they are written as `key = [{...}]`."""
    for length in range(0, len(place), 2):
        sections, kind = _split(text), place[: length + 1]
        parent = next(section for section in sections if section.place == place[:length])
        if (inline := tomllib.loads(parent.body).get(kind[-1])) is not None:
            parent.body = _edited(parent.body, {kind[-1]: None})
            tables = inline if isinstance(inline, list) else [inline]
            index = sections.index(parent) + 1
            sections[index:index] = [
                _Section(kind, "\n", _header(kind), _edited("", table)) for table in tables
            ]
            text = _join(sections)
    return text


def _edited(body: str, changes: Mapping[str, Any]) -> str:
    document = tomlkit.parse(body)
    _assign(document, tomllib.loads(body), changes)
    return document.as_string()


def _assign(
    table: MutableMapping[str, Any], old: Mapping[str, Any], changes: Mapping[str, Any]
) -> None:
    for key, new in changes.items():
        if new is None:
            table.pop(key, None)
        elif isinstance(new, dict) and key in old:
            # Additions come first, since dotted keys leave no table behind when the last one goes.
            gone = {name: None for name in old[key] if name not in new}
            _assign(table[key], old[key], new | gone)
        elif _differs(old.get(key), new):
            table[key] = _item(new)


def _differs(old: object, new: object) -> bool:
    """In a policy, a list of one value means that value. `==` would take true for 1."""
    return repr(old) not in (repr(new), repr([new]))


def _item(value: Any) -> Any:
    if isinstance(value, Item):
        return value
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: _item(each) for key, each in value.items()})
        return table
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(map(_item, value))
        return array
    if isinstance(value, str):
        if value.isprintable() and '"' in value and "'" not in value:
            return tomlkit.string(value, literal=True)
        # tomlkit would write the escape character as `\e`, which TOML 1.0 does not have.
        return tomlkit.value(tomli_w.dumps({"key": value}).removeprefix("key = ").rstrip("\n"))
    return tomlkit.value(f"{value:_}") if type(value) is int else value
