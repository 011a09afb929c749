"""Keeps credentials, and the fields that a definition names, out of a recorded reply. Pure."""

import json
import re
from collections.abc import Sequence
from typing import Any

from approvals.outbound import json_values
from effects.errors import InvalidInput
from effects.redaction import MASK, MIN_SECRET_CHARACTERS

# Not every token: a page's token or a card's is an ID that the agent needs.
_CREDENTIAL_NAME = re.compile(
    r"(?i)(?:secret|password|(?:api|private|secret|secret_?access)[-_]?key"
    r"|(?:access|api|auth|bearer|refresh|session|\bid)[-_]?token)$"
)


class Mask:
    def __init__(self, pointers: Sequence[str], where: str, *, credentials: bool = True) -> None:
        if not all(pointer and json_values.is_pointer(pointer) for pointer in pointers):
            raise InvalidInput('takes JSON pointers, such as "/card/number"', where)
        self._paths = [json_values.steps(pointer) for pointer in pointers]
        self._credentials = credentials

    def value(self, value: Any) -> Any:
        return self._masked(value, self._paths, [])

    def text(self, text: str, body: Any = None) -> str:
        """Mask text that is JSON, or that repeats what is hidden in the reply's body."""
        hidden: list[Any] = []
        masked = self._masked(json_values.parse_or_absent(text), self._paths, hidden)
        if hidden:
            text = json.dumps(masked, ensure_ascii=False)
        self._masked(body, self._paths, hidden)
        for each in hidden:
            if isinstance(each, str | int) and len(str(each)) >= MIN_SECRET_CHARACTERS:
                text = text.replace(str(each), MASK)
        return text

    def _masked(self, value: Any, paths: list[list[str]], hidden: list[Any]) -> Any:
        def member(name: str, item: Any) -> Any:
            rest = [path[1:] for path in paths if path[0] in (name, "*")]
            is_text = isinstance(item, str) and item
            if [] in rest or (self._credentials and is_text and _CREDENTIAL_NAME.search(name)):
                hidden.append(item)
                return MASK
            return self._masked(item, rest, hidden)

        if isinstance(value, dict):
            return {name: member(name, item) for name, item in value.items()}
        if isinstance(value, list):
            return [member(str(index), item) for index, item in enumerate(value)]
        return value
