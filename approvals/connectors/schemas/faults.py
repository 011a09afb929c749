"""Find the field that keeps a value from fitting its schema, and say what it must be. Pure.

The library is asked only about the last step. Left to explain a failed `anyOf`, it explains every
branch at every level, which takes minutes for a value that is nested a dozen deep.
"""

import json
from typing import Any

import jsonschema_rs

from approvals.connectors.schemas import patterns
from approvals.connectors.schemas.checking import (
    INTEGER,
    SLOW_PATTERN,
    Checker,
    members,
    schemas_of,
    types_of,
)
from approvals.connectors.schemas.drafts import NOTHING, Part
from approvals.connectors.schemas.fields import Path, dependent
from effects.errors import InvalidInput
from effects.validation import BrokenRule, field_path

MISSING = "is required"
UNDECLARED = "is not a field of this action"
TOO_SLOW = "takes too long to match with the schema's pattern"

_DEMANDS = {
    "const": "must be {}",
    "enum": "must be one of {}",
    "exclusiveMaximum": "must be less than {}",
    "exclusiveMinimum": "must be more than {}",
    "format": "must have the format {}",
    "maximum": "must be at most {}",
    "maxItems": "must have at most {} items",
    "maxLength": "must have at most {} characters",
    "maxProperties": "must have at most {} fields",
    "minimum": "must be at least {}",
    "minItems": "must have at least {} items",
    "minLength": "must have at least {} characters",
    "minProperties": "must have at least {} fields",
    "multipleOf": "must be a multiple of {}",
    "pattern": "must match {}",
    "type": "must be of type {}",
    "uniqueItems": "must not have the same item twice",
}
_TYPES = {
    dict: {"object"},
    list: {"array"},
    str: {"string"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"number"},
    type(None): {"null"},
}


def first(checker: Checker, value: Any, part: Part) -> InvalidInput:
    return _fault(checker, value, part, (), set())


def _fault(checker: Checker, value: Any, part: Part, path: Path, seen: set[int]) -> BrokenRule:
    """Follow one failing part down. `seen` holds the parts already followed for this value."""
    if id(part) in seen:
        return _at(path, "cannot be checked, as the schema's references go round in a circle")
    seen = seen | {id(part)}
    if part == NOTHING:
        return _at(path, UNDECLARED if path and isinstance(path[-1], str) else "is not allowed")
    if "type" in part and not types_of(part) & _TYPES[type(value)]:
        return _unmet(path, part, "type", value)
    for step, item in members(value):
        for schema in schemas_of([part], step):
            if not checker.fits(item, schema):
                return _fault(checker, item, schema, (*path, step), set())
    for branch in [*checker.always(part), *checker.chosen(value, part), *dependent(part, value)]:
        if not checker.fits(value, branch):
            return _fault(checker, value, branch, path, seen)
    for keyword in (keyword for keyword in ("anyOf", "oneOf") if keyword in part):
        fitting = checker.fitting(value, part[keyword])
        if keyword == "oneOf" and len(fitting) > 1:
            return _at(path, "fits more than one of the schema's alternatives", keyword)
        if not fitting:
            if len(meant := _meant(checker, value, part[keyword])) == 1:
                return _fault(checker, value, meant[0], path, seen)
            return _at(path, "fits none of the schema's alternatives", "anyOf")
    return _own_fault(checker, value, part, path)


def _meant(checker: Checker, value: Any, branches: list[Part]) -> list[Part]:
    """Return the branches that the value comes closest to: by type, by tag, then by its fields."""
    given = value if isinstance(value, dict) else {}

    def closeness(branch: Part) -> tuple[bool, bool, int]:
        parts = checker.applicable(value, [branch])
        known = [(name, schema) for name in given for schema in schemas_of(parts, name)]
        tags = [(name, schema) for name, schema in known if schema.keys() & {"const", "enum"}]
        return (
            all(types_of(part) & _TYPES[type(value)] for part in parts if "type" in part),
            all(checker.fits(given[name], schema) for name, schema in tags),
            len({name for name, schema in known if schema != NOTHING}),
        )

    scores = [closeness(branch) for branch in branches]
    best = max(scores)
    return [branch for branch, score in zip(branches, scores, strict=True) if score == best]


def _own_fault(checker: Checker, value: Any, part: Part, path: Path) -> BrokenRule:
    kinds = jsonschema_rs.ValidationErrorKind
    try:
        checker.validator(part).validate(value)
    except jsonschema_rs.ValidationError as error:
        match error.kind:
            case kinds.Required(name):
                return _at((*path, name), MISSING, "required")
            case kinds.UnevaluatedProperties(names):
                return _at((*path, names[0]), "is not allowed here")
            case kinds.PropertyNames(inner):
                return _at((*path, str(inner.instance)), "is not allowed as a name")
        keyword = str(error.schema_path[-1])
        if keyword == SLOW_PATTERN and patterns.out_of_time():
            return _at(path, TOO_SLOW)
        stands_for = {SLOW_PATTERN: "pattern", INTEGER: "const" if "const" in part else "enum"}
        return _unmet(path, part, stands_for.get(keyword, keyword), value)
    return _at(path, "does not satisfy the schema", "not")


def _unmet(path: Path, part: Part, keyword: str, value: Any) -> BrokenRule:
    wording = _DEMANDS.get(keyword, f"does not satisfy the schema's {keyword}")
    demand = part.get("$comment" if keyword == "pattern" else keyword)
    message = wording.format(json.dumps(demand)[:300])
    return BrokenRule(message, field_path("arguments", *path), keyword, demand, value)


def _at(path: Path, message: str, keyword: str = "") -> BrokenRule:
    return BrokenRule(message, field_path("arguments", *path), keyword)
