"""Reading the search index: the positions whose plans may match a lookup."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from approvals.models import SearchBitmap
from approvals.search.terms import AllOf, AnyOf, Lookup
from effects import sql

# Positions in a segment. More make fewer rows to read, and more new plans to read without them.
SEGMENT_SIZE = 8192

Bitmaps = dict[int, int]  # By segment. Empty ones are left out.


def pack(bits: int) -> bytes:
    packer = zlib.compressobj(level=1, wbits=10, memLevel=2)  # The defaults are slow to set up.
    return packer.compress(bits.to_bytes((bits.bit_length() + 7) // 8, "little")) + packer.flush()


def unpack(stored: bytes) -> int:
    return int.from_bytes(zlib.decompress(stored), "little")


def positions(lookup: Lookup, first: int, last: int, *, descending: bool) -> Iterator[int]:
    """Yield the positions from `first` to `last` that the index cannot rule out."""
    segments = sorted(range(first // SEGMENT_SIZE, last // SEGMENT_SIZE + 1), reverse=descending)
    reader, count = _Reader(), 1
    while segments:  # A few at first, because a common term fills its page from those.
        batch, segments, count = segments[:count], segments[count:], count * 16
        found = reader.narrow(lookup, {each: _between(each, first, last) for each in batch})
        for segment in sorted(found, reverse=descending):
            bits = found[segment]
            while bits:
                place = (bits if descending else bits & -bits).bit_length() - 1
                bits ^= 1 << place
                yield segment * SEGMENT_SIZE + place


def _between(segment: int, first: int, last: int) -> int:
    start = segment * SEGMENT_SIZE
    return (1 << min(last - start + 1, SEGMENT_SIZE)) - (1 << max(first - start, 0))


@dataclass
class _Reader:
    """Reads the most selective lookups first, because a segment they rule out is not read again."""

    kept: dict[Lookup, float] = field(default_factory=dict)  # The share that each one let pass.

    def narrow(self, lookup: Lookup, left: Bitmaps) -> Bitmaps:
        match lookup:
            case AllOf(parts):
                for part in sorted(parts, key=lambda each: self.kept.get(each, 0)):
                    if not left:
                        break
                    sample, before = next(iter(left.items()))
                    left = self.narrow(part, left)
                    self.kept[part] = left.get(sample, 0).bit_count() / before.bit_count()
                return left
            case AnyOf(parts):
                found: Bitmaps = {}
                for part in parts:
                    for segment, bits in self.narrow(part, left).items():
                        found[segment] = found.get(segment, 0) | bits
                return found
            case _:
                return self._in_bucket(lookup, left)

    def _in_bucket(self, bucket: int, left: Bitmaps) -> Bitmaps:
        rows = sql.query(
            f"SELECT segment, bits FROM {SearchBitmap._meta.db_table} "
            f"WHERE bucket = %s AND segment IN ({', '.join(map(str, left))})",
            [bucket],
        )
        both = {segment: unpack(stored) & left[segment] for segment, stored in rows}
        return {segment: bits for segment, bits in both.items() if bits}
