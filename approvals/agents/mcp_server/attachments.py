"""A write tool's `attachments`: each names an uploaded file, or brings one to upload."""

import base64
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from approvals.agents import tools
from approvals.agents.mcp_server.messages import Json
from approvals.agents.schemas import MAX_FILE_BYTES
from approvals.plans import MAX_ATTACHMENTS
from effects import canonical, validation
from effects.errors import InvalidInput

_SOURCES = {
    "text": "The file's text.",
    "base64": "The file's bytes.",
    "sha256": "The digest of a file that has been uploaded.",
    "path": "The file's path, within the folder that this server may attach from.",
}


@dataclass(frozen=True)
class Attachments:
    #: The only folder that a call may name files in. Whoever starts the server chooses it.
    folder: Path | None = None

    @property
    def schema(self) -> Json:
        fields = {"name": "The file's name."} | self._sources
        described = {key: {"type": "string", "description": text} for key, text in fields.items()}
        return {
            "type": "array",
            "maxItems": MAX_ATTACHMENTS,
            "items": tools.object_schema(described, "name"),
            "description": (
                "Files for the approver to see, such as an invoice. They are not sent on. "
                f"Give each a `name` and one of: {', '.join(self._sources)}."
            ),
        }

    def uploaded(self, given: Any, field: str, upload: Callable[[bytes], str]) -> list[Json]:
        """Upload what the call brings, once all of it is valid. Return what the API takes."""
        if given is None:
            return []
        if not isinstance(given, list) or len(given) > MAX_ATTACHMENTS:
            raise InvalidInput(f"must be a list of at most {MAX_ATTACHMENTS} files", field)
        contents = [self._content(each, f"{field}.{index}") for index, each in enumerate(given)]
        return [
            {"name": each["name"], "sha256": upload(content) if content else each["sha256"]}
            for each, content in zip(given, contents, strict=True)
        ]

    @property
    def _sources(self) -> dict[str, str]:
        return {key: text for key, text in _SOURCES.items() if key != "path" or self.folder}

    def _content(self, given: Any, field: str) -> bytes | None:
        """Return the bytes to upload, or None for a file that is named by its digest."""
        shape = f"must have `name` and exactly one of: {', '.join(self._sources)}"
        if not isinstance(given, dict):
            raise InvalidInput(shape, field)
        given = {key: value for key, value in given.items() if value is not None}
        sources = given.keys() - {"name"}
        if "name" not in given or len(sources) != 1 or not sources <= self._sources.keys():
            raise InvalidInput(shape, field)
        for key, value in given.items():
            if not isinstance(value, str):
                raise InvalidInput("must be a string", validation.field_path(field, key))
        canonical.encode(given, field)
        (source,) = sources
        if source == "sha256":
            return None
        text, field = given[source], f"{field}.{source}"
        if source == "path" and self.folder:
            content = _read(self.folder, text, field)
        else:
            content = text.encode() if source == "text" else _decode(text, field)
        if not content:
            raise InvalidInput("is empty", field)
        return content


def _decode(text: str, field: str) -> bytes:
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        raise InvalidInput("is not base64", field) from None


def _read(folder: Path, name: str, field: str) -> bytes:
    """Read enough to tell a file that is too large. A refusal says nothing of what lies outside."""
    try:
        path = (folder / name).resolve(strict=True)
        if path.is_relative_to(folder.resolve()) and path.is_file():
            with path.open("rb") as file:
                return file.read(MAX_FILE_BYTES + 1)
    except (OSError, RuntimeError):  # Before Python 3.13, a loop of links is a RuntimeError.
        pass
    raise InvalidInput("is no readable file in the folder that this server may attach from", field)
