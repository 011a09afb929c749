"""Writing and reading bundles: JSON lines in a hash chain, of which the last line is signed."""

import io
import json
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, BinaryIO

import webencodings

from approvals import signing_key
from approvals.audit import records
from approvals.audit.report import Discrepancy
from approvals.audit.scopes import Scope
from approvals.audit.tables import Record
from effects import canonical, events, seam
from effects.errors import InvalidInput

FORMAT = "counterfoil-audit"
VERSION = 1
PURPOSE = "bundle"
# Far more than a first line needs, and little to read from a file that is something else.
MAX_HEADER_CHARACTERS = 64 * 1024
# A line is parsed whole, which takes several times its size in memory. It holds a file, in
# 14 MB at most, or one stream, which is seldom above a megabyte but has no bound. So an auditor
# can raise this.
MAX_LINE_MEGABYTES = 64


def export(scope: Scope) -> Iterator[str]:
    header = {
        "record": "bundle",
        "format": FORMAT,
        "version": VERSION,
        "scope": scope.as_record(),
        "at": events.timestamp(seam.now()),
        "key": signing_key.public_key(),
    }
    return lines(chain([header], records.read(scope, every_checkpoint=True)))


def lines(contents: Iterable[Record]) -> Iterator[str]:
    previous = ""
    for record in contents:
        line = _encode({**record, "previous": previous})
        previous = canonical.digest(line)
        yield f"{line}\n"
    end = {"record": "end", "previous": previous, "signature": signing_key.sign(PURPOSE, previous)}
    yield f"{_encode(end)}\n"


class Reader:
    """Yields the records between header and signature. Raises `Discrepancy` at a broken link."""

    def __init__(self, file: BinaryIO, max_line_megabytes: int) -> None:
        self._max_line_megabytes = max_line_megabytes
        self._last_number, self._previous = 0, ""
        self._lines = self._numbered(file)
        number, line = next(self._lines, (0, ""))
        self.header = _header(line)
        self._link(number, line)

    def __iter__(self) -> Iterator[Record]:
        for number, line in self._lines:
            signed = self._previous
            record = self._link(number, line)
            if record.get("record") != "end":
                yield record
                continue
            signature: Any = record.get("signature")
            if len(record) != 2 or not signing_key.verify(
                self.header["key"], PURPOSE, signed, signature
            ):
                raise Discrepancy(f"line {number}", "The bundle's signature does not hold.")
            for extra, _ in self._lines:
                raise Discrepancy(f"line {extra}", "It was added after the bundle's signed end.")
            return
        raise Discrepancy(
            f"line {self._last_number}", "The bundle is cut off here: it has no signed end."
        )

    def _numbered(self, file: BinaryIO) -> Iterator[tuple[int, str]]:
        number, length = 1, 0
        pieces: list[str] = []
        for piece in _line_pieces(file):
            pieces.append(piece)
            length += len(piece)
            if not self._last_number and length > MAX_HEADER_CHARACTERS:
                return
            if length > self._max_line_megabytes * 1024 * 1024:
                raise InvalidInput(
                    f"Line {number} is longer than {self._max_line_megabytes} MB, so the bundle "
                    "was not verified. If you expect a stream that large, raise --max-line-mb."
                )
            if piece.endswith("\n"):
                line, pieces, length = "".join(pieces).strip(" \t\n"), [], 0
                if line:
                    yield number, line
                number += 1

    def _link(self, number: int, line: str) -> Record:
        record = _decode(line)
        # Only the canonical form is accepted, so that no two parsers can read a line differently.
        if record is None or _encode(record) != line:
            raise Discrepancy(f"line {number}", "It is not a record as an export writes it.")
        if record.pop("previous", None) != self._previous:
            raise Discrepancy(
                f"line {number}",
                f"It does not follow line {self._last_number}. One of the two was changed, or a "
                "line was removed, added or moved here.",
            )
        self._last_number, self._previous = number, canonical.digest(line)
        return record


def _line_pieces(file: BinaryIO) -> Iterator[str]:
    """Yield the file's lines with Unix line ends. A long line comes in several pieces."""
    # A bundle is written in ASCII, but PowerShell saves redirected output as UTF-16.
    chunks, _ = webencodings.iter_decode(iter(lambda: file.read(64 * 1024), b""), "utf-8")
    line_ends = io.IncrementalNewlineDecoder(None, translate=True)
    for chunk in chain(chunks, ["\n"]):  # The last line may lack its end.
        yield from io.StringIO(line_ends.decode(chunk))


def _header(line: str) -> Record:
    header = _decode(line) or {}
    scope = header.get("scope")
    if header.get("format") == FORMAT and header.get("version") != VERSION:
        raise InvalidInput(
            f"This bundle is not of version {VERSION}, the one that this Counterfoil reads."
        )
    if not (
        header.get("format") == FORMAT
        and isinstance(scope, dict)
        and all(isinstance(v, str) for v in (header.get("key"), header.get("at"), *scope.values()))
    ):
        raise InvalidInput("This is not a bundle from `audit export`, or its line 1 is damaged.")
    return header


def _encode(record: Record) -> str:
    # ASCII, so that no editor or mail program can change it by choosing an encoding.
    return json.dumps(record, sort_keys=True, separators=(",", ":"))


def _decode(line: str) -> Record | None:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None
