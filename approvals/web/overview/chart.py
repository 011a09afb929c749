"""The geometry of the overview's stacked column chart. Pure functions.

Widths are in percent and heights in pixels, so that the labels keep their size on a phone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

TOP = 20
BASELINE = 200
MAX_STEPS = 4
# One failure among thousands of successes must still be seen.
MIN_SEGMENT_HEIGHT = 3
GAP_SHARE = 0.3


@dataclass(frozen=True)
class Segment:
    series: int
    value: int
    y: int
    height: int


@dataclass(frozen=True)
class Column:
    x: str
    middle: str
    width: str
    segments: list[Segment]


@dataclass(frozen=True)
class Chart:
    ticks: list[tuple[int, int]]  # A value and its y.
    columns: list[Column]


def stacked(rows: Sequence[Sequence[int]]) -> Chart:
    tallest = max(1, *map(sum, rows))
    round_steps = (digit * 10**power for power in count() for digit in (1, 2, 5))
    step = next(each for each in round_steps if each * MAX_STEPS >= tallest)
    values = range(0, tallest + step, step)
    scale = (BASELINE - TOP) / values[-1]
    slot = 100 / len(rows)
    columns = [
        Column(
            x=f"{(number + GAP_SHARE / 2) * slot:.2f}%",
            middle=f"{(number + 0.5) * slot:.2f}%",
            width=f"{(1 - GAP_SHARE) * slot:.2f}%",
            segments=_segments(row, scale),
        )
        for number, row in enumerate(rows)
    ]
    return Chart([(value, BASELINE - round(value * scale)) for value in values], columns)


def _segments(row: Sequence[int], scale: float) -> list[Segment]:
    segments, y = [], BASELINE
    for series, value in enumerate(row):
        if value:
            height = max(MIN_SEGMENT_HEIGHT, round(value * scale))
            y -= height
            segments.append(Segment(series, value, y, height))
    return segments
