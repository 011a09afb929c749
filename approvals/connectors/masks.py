"""Keeps credentials, and the fields that a definition names, out of a recorded reply. Pure."""

import json
import re
from collections.abc import Sequence
from typing import Any

from approvals import pointers
from approvals.outbound import json_values
from effects.errors import InvalidInput
from effects.redaction import MASK, MIN_SECRET_CHARACTERS

MAX_REPEATS = 100
# Not every token: a page's token or a card's is an ID that the agent needs.
_CREDENTIAL_NAME = re.compile(
    r"(?i)(?:secret|password|(?:api|private|secret|secret_?access)[-_]?key"
    r"|(?:access|api|auth|bearer|refresh|session|\bid)[-_]?token)$"
)


class Mask:
    def __init__(self, hidden: Sequence[str], where: str, *, credentials: bool = True) -> None:
        if not all(pointer and pointers.is_pointer(pointer) for pointer in hidden):
            raise InvalidInput('takes JSON pointers, such as "/card/number"', where)
        self._paths = [pointers.steps(pointer) for pointer in hidden]
        self._credentials = credentials

    def value(self, value: Any, body: Any = None) -> Any:
        """Mask fields, also in text that is JSON, and every repeat of them or of the body's."""
        hidden: list[Any] = []
        masked = self._masked(value, self._paths, hidden)
        self._masked(body, self._paths, hidden)
        texts = {str(each) for each in hidden if isinstance(each, str | int)}
        repeats = [each for each in texts if len(each) >= MIN_SECRET_CHARACTERS]
        # A list of thousands of records would make the search quadratic.
        return _without(masked, sorted(repeats, key=len, reverse=True)[:MAX_REPEATS])

    def _masked(self, value: Any, paths: list[list[str]], hidden: list[Any]) -> Any:
        def member(name: str, item: Any) -> Any:
            rest = [path[1:] for path in paths if path[0] in (name, "*")]
            if [] in rest or (self._credentials and _is_credential(name, item)):
                hidden.append(item)
                return MASK
            return self._masked(item, rest, hidden)

        if isinstance(value, dict):
            return {name: member(name, item) for name, item in value.items()}
        if isinstance(value, list):
            return [member(str(index), item) for index, item in enumerate(value)]
        if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
            before = len(hidden)
            inner = self._masked(json_values.parse_loosely(value), self._paths, hidden)
            return json.dumps(inner, ensure_ascii=False) if len(hidden) > before else value
        return value


def without_credentials(fact: Any) -> Any:
    """Mask a fact's credentials by name alone. Its text must stay whole, to be compared."""
    if isinstance(fact, dict):
        return {
            name: MASK if _is_credential(str(name), item) else without_credentials(item)
            for name, item in fact.items()
        }
    return [without_credentials(item) for item in fact] if isinstance(fact, list) else fact


def _is_credential(name: str, value: Any) -> bool:
    return bool(value and isinstance(value, str) and _CREDENTIAL_NAME.search(name))


def _without(value: Any, secrets: list[str]) -> Any:
    if isinstance(value, dict):
        return {name: _without(item, secrets) for name, item in value.items()}
    if isinstance(value, list):
        return [_without(item, secrets) for item in value]
    for secret in secrets if isinstance(value, str) else ():
        value = value.replace(secret, MASK)
    return value
