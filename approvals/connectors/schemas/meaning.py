"""Digest a schema so that its spelling does not count. Pure.

Versions of actions rest on this, so a change to the digest strands open plans. That is why it is
not the library's canonical form, which may change with any release and leaves out defaults.
"""

from typing import Any

from approvals.connectors.schemas.checking import Checker, by_value, types_of
from approvals.connectors.schemas.drafts import NAMED, NOTHING, ONE, Part, children
from approvals.connectors.schemas.fields import names_every_field
from approvals.pointers import ABSENT
from effects import canonical

# A form is a part in one fixed spelling, with digests in place of the schemas inside it.
Form = dict[str, Any]

_SAME_VALUE = {"not", "if", "then", "else", "dependentSchemas"}
_BRANCHES = {*_SAME_VALUE, "allOf", "anyOf", "oneOf"}
# The keywords of a group read one another, so two parts that both use a group cannot be merged.
_GROUPS = (
    {"properties", "patternProperties", "additionalProperties", "defaults", *_BRANCHES},
    {"items", "prefixItems"},
    {"contains", "minContains", "maxContains"},
)
_GIVES_DEFAULTS: Form = {"gives_defaults": True}
_NULL: Form = {"type": ["null"]}
_NO_DEMAND = {
    "minLength": 0,
    "minItems": 0,
    "minProperties": 0,
    "minContains": 1,
    "uniqueItems": False,
    "required": [],
    "properties": {},
    "dependentRequired": {},
    "dependentSchemas": {},
}
_TYPE_NAMES = {str: "string", bool: "boolean", int: "integer", type(None): "null"}


def digest(checker: Checker, root: Part, parts: list[Part], *, whole_floats: bool) -> str:
    # Allowing any item says nothing, unless something asks which items were evaluated.
    any_item = {} if any("unevaluatedItems" in part for part in parts) else {"items": _digest({})}
    forms = _Forms(checker, _NO_DEMAND | any_item)
    form = forms.of(root, 0)
    if names_every_field(form):  # The top is closed whether it says so or not.
        form = form | {"additionalProperties": _digest(forms.of(NOTHING, 0))}
    return _digest([form, whole_floats])


def _digest(value: Any) -> str:
    return canonical.digest(canonical.encode_trusted(value))


class _Forms:
    """References are followed as deep as arguments can be nested, so recursion needs no names."""

    def __init__(self, checker: Checker, no_demand: Form) -> None:
        self.checker, self.no_demand = checker, no_demand
        self.known: dict[tuple[int, int], Form] = {}
        self.giving: dict[int, bool] = {}

    def of(self, part: Part, depth: int) -> Form:
        if depth > canonical.MAX_NESTING:
            return {}
        if (id(part), depth) not in self.known:
            self.known[id(part), depth] = {"circular": True}
            forms = [self._own(part, depth)]
            forms += [self.of(each, depth) for each in self.checker.always(part)]
            forms += [
                _either(keyword, [self.of(each, depth) for each in part[keyword]])
                for keyword in ("anyOf", "oneOf")
                if keyword in part
            ]
            mark = _GIVES_DEFAULTS if self._gives_defaults(part) else {}
            self.known[id(part), depth] = _all(forms) | mark
        return self.known[id(part), depth]

    def _gives_defaults(self, part: Part) -> bool:
        if id(part) not in self.giving:
            seen, waiting = {id(part)}, [part]
            while waiting and not self.checker.defaults(waiting[-1]):
                inner = waiting.pop()
                for each in [*self.checker.always(inner), *children(inner)]:
                    if id(each) not in seen:
                        seen.add(id(each))
                        waiting.append(each)
            self.giving[id(part)] = bool(waiting)
        return self.giving[id(part)]

    def _own(self, part: Part, depth: int) -> Form:
        form: Form = {}
        for keyword, value in part.items():
            below = depth if keyword in _SAME_VALUE else depth + 1
            if keyword in ONE:
                form[keyword] = _digest(self.of(value, below))
            elif keyword in NAMED:
                form[keyword] = {key: _digest(self.of(v, below)) for key, v in value.items()}
            elif keyword == "prefixItems":
                form[keyword] = [_digest(self.of(each, below)) for each in value]
            elif keyword == "required":
                form[keyword] = sorted(value)
            elif keyword == "dependentRequired":
                form[keyword] = {name: sorted(names) for name, names in value.items()}
            elif keyword not in ("$comment", "$ref", "allOf", "anyOf", "oneOf", "default"):
                form[keyword] = value if keyword in ("const", "enum") else by_value(value)
        if defaults := self.checker.defaults(part):
            form["defaults"] = defaults
        if "const" in form and "enum" not in form:
            form["enum"] = [form.pop("const")]
        return _tidy({k: v for k, v in form.items() if v != self.no_demand.get(k, ABSENT)})


def _tidy(form: Form) -> Form:
    """Put `type` and `enum` in order, and drop a type that the listed values already imply."""
    form = dict(form)
    if types := types_of(form):
        form["type"] = sorted(types - {"integer"} if "number" in types else types)
    if "enum" in form:
        values = form["enum"]
        if types and all(type(each) in _TYPE_NAMES for each in values):
            allowed = types | {"integer"} if "number" in types else types
            values = [each for each in values if _TYPE_NAMES[type(each)] in allowed]
            del form["type"]
        form["enum"] = _distinct(values)
    return _NULL if form == {"enum": [None]} else form


def _distinct(values: list[Any]) -> list[Any]:
    by_text = {canonical.encode_trusted(each): each for each in values}
    return [by_text[text] for text in sorted(by_text)]


def _all(forms: list[Form]) -> Form:
    """Join forms that must all hold. The first is the part's own keywords."""
    merged, rest = forms[0], [form for form in forms[1:] if form]
    for form in rest:
        if merged and not _can_merge(merged, form):
            own = {"own": _digest(forms[0])} if forms[0] else {}
            return {"allOf": _listed(rest), **own}
        merged = merged | form
    return _tidy(merged)


def _can_merge(first: Form, second: Form) -> bool:
    return (
        all(_digest(first[key]) == _digest(second[key]) for key in first.keys() & second.keys())
        and not any(group & first.keys() and group & second.keys() for group in _GROUPS)
        and not any(keyword.startswith("unevaluated") for keyword in first | second)
    )


def _either(keyword: str, branches: list[Form]) -> Form:
    """Join alternatives, as one `type` or `enum` where that says the same."""
    if keyword == "oneOf" and not _exclusive(branches):
        return {"oneOf": sorted(_digest(branch) for branch in branches)}
    if len(branches) == 1:
        return branches[0]
    for simple in ("type", "enum"):
        if all(branch.keys() == {simple} for branch in branches):
            return _tidy({simple: [each for branch in branches for each in branch[simple]]})
    others = [branch for branch in branches if branch != _NULL]
    if len(others) == len(branches):
        return _any_of(branches)
    other = _either("anyOf", others)
    if other.keys() & {"const", *_BRANCHES}:
        return _any_of([other, _NULL])
    with_null = {"type": "null", "enum": None}
    return _tidy(other | {key: [*other[key], with_null[key]] for key in with_null if key in other})


def _any_of(branches: list[Form]) -> Form:
    mark = _GIVES_DEFAULTS if any("gives_defaults" in branch for branch in branches) else {}
    return {"anyOf": _listed(branches), **mark}


def _exclusive(branches: list[Form]) -> bool:
    """Whether no value can fit two branches, judging by their types or their listed values."""
    if all(branch.keys() == {"enum"} for branch in branches):
        values = [each for branch in branches for each in branch["enum"]]
        return len(_distinct(by_value(values))) == len(values)
    kinds = [_kinds(branch) for branch in branches]
    return all(kinds) and sum(map(len, kinds)) == len(set().union(*kinds))


def _kinds(form: Form) -> set[str]:
    names = types_of(form) or {_TYPE_NAMES.get(type(each), "") for each in form.get("enum", ())}
    return set() if "" in names else {"number" if name == "integer" else name for name in names}


def _listed(forms: list[Form]) -> list[str]:
    """Digest branches. Their order counts only among those that could give rival defaults."""
    ordered = [_digest(form) for form in forms if form.get("gives_defaults")]
    return [*sorted({_digest(form) for form in forms} - {*ordered}), *ordered]
