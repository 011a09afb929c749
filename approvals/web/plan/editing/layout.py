"""Chooses the nodes that one page of the form shows, and arranges lines as tables."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from django.forms import BoundField

from approvals.web.plan.editing.cells import Kind
from approvals.web.plan.editing.nodes import Node

# Django refuses a POST of over 1,000 fields. The rest is for groups' own inputs, at any depth.
MAX_INPUTS = 600
# A group that is larger than this takes this many inputs at least, and has pages of its own.
SHARE = 150
LINES_PER_PAGE = 50
FIELDS_PER_PAGE = 200
# A wider table would leave its inputs no room, so each of its lines becomes a group of fields.
MAX_COLUMNS = 8


@dataclass
class Part:
    """A node on the page, with those of its members that are shown."""

    node: Node
    members: list["Part"] = field(default_factory=list)
    start: int = 0  # How many members come before them.
    problem: str = ""  # The form fills in this and the inputs.
    input: BoundField | None = None
    key_input: BoundField | None = None

    @property
    def noun(self) -> str:
        return "line" if self.node.kind is Kind.LIST else "field"

    @property
    def extent(self) -> str:
        total = len(self.node.children)
        return f"{self.noun.capitalize()}s {self.start + 1:,} to {self.end:,} of {total:,}"

    @property
    def end(self) -> int:
        return self.start + len(self.members)

    @property
    def is_paged(self) -> bool:
        return len(self.members) < len(self.node.children)

    @property
    def previous(self) -> Node | None:
        return self.node.children[self.start - 1] if self.start else None

    @property
    def next(self) -> Node | None:
        return next(iter(self.node.children[self.end : self.end + 1]), None)

    @property
    def groups(self) -> list["Part"]:
        return [each for each in self.members if each.node.is_group]

    @cached_property
    def columns(self) -> list["Part"]:
        """One cell of each column, if the members can be the rows of a table."""
        rows = self.members if self.node.kind is Kind.LIST else []
        if any(row.node.kind is not Kind.OBJECT or row.is_paged for row in rows):
            return []
        cells = (each for row in rows for each in row.members if not each.node.is_group)
        columns = list({cell.node.key: cell for cell in cells}.values())
        return columns if len(columns) <= MAX_COLUMNS else []

    @property
    def rows(self) -> Iterator[tuple["Part", list["Part | None"]]]:
        for row in self.members:
            cells = {each.node.key: each for each in row.members if not each.node.is_group}
            yield row, [cells.get(column.node.key) for column in self.columns]

    def walk(self) -> Iterator["Part"]:
        yield self
        for member in self.members:
            yield from member.walk()


def page_with(target: Node) -> Part:
    """Lay out the whole form, with each group at the page that leads to `target`, or its first."""
    return _part(target.root, set(target.path), MAX_INPUTS)


def _part(node: Node, path: Collection[Node], budget: int) -> Part:
    children = node.children
    wanted = next((index for index, child in enumerate(children) if child in path), 0)
    most = LINES_PER_PAGE if node.kind is Kind.LIST else FIELDS_PER_PAGE
    first = start = wanted - wanted % most
    claims: list[int] = []
    for index, child in enumerate(children[first : first + most], first):
        claim = min(_inputs(child), SHARE)
        if claims and sum(claims) + claim > budget:
            if index > wanted:
                break
            start, claims = index, []
        claims.append(claim)
    spare = max(budget - sum(claims), 0) // max(claims.count(SHARE), 1)
    members = [
        _part(child, path, claim + (spare if claim == SHARE else 0))
        for child, claim in zip(children[start:], claims, strict=False)
    ]
    return Part(node, members, start)


def _inputs(node: Node) -> int:
    """Count the inputs in and under a node, going no further than a share needs."""
    nodes = islice(node.walk(), SHARE)
    return sum(1 + bool(each.key_field) + (each.can_be_removed > each.is_group) for each in nodes)
