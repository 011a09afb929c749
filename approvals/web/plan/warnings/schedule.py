"""Recognise a bill that comes at regular times."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median_low

DAY = timedelta(days=1)
# In days: a week, a fortnight, a month, two months, a quarter, half a year and a year.
_CALENDAR = ((6, 8), (13, 15), (26, 35), (57, 65), (84, 98), (175, 190), (355, 375))
# As shares of the period: how far a regular gap may be from it, and the gap that is too short.
REGULAR_WITHIN = 0.3
TOO_SOON = 0.7


@dataclass(frozen=True)
class Schedule:
    times: Sequence[datetime]  # The earliest first.
    period: timedelta
    regular: bool

    def is_too_soon(self, moment: datetime) -> bool:
        """Tell whether one more at this moment would be the second of its period."""
        gap = min(abs(moment - each) for each in self.times)
        if not self.regular:
            return gap < min(self.period / 4, 3 * DAY)
        # After one that came late, the next comes soon and is still on time.
        catching_up = moment - self.times[-2] >= 1.75 * self.period and gap >= DAY
        usual = [each for each in _gaps(self.times) if each >= self.period / 2]
        return gap < min(TOO_SOON * self.period, 0.8 * min(usual)) and not catching_up


def of(times: Sequence[datetime]) -> Schedule | None:
    """Find the schedule of these times. There is none if most are less than half a day apart."""
    times = sorted(times)
    gaps = _gaps(times)
    if not gaps or (period := median_low(each / DAY for each in gaps) * DAY) < DAY / 2:
        return None
    on_time = sum(abs(each - period) <= REGULAR_WITHIN * period for each in gaps)
    regular = on_time >= 2 / 3 * len(gaps) and (len(gaps) > 3 or is_calendar_period(period))
    return Schedule(times, period, regular)


def is_calendar_period(gap: timedelta) -> bool:
    return any(least <= round(abs(gap) / DAY) <= most for least, most in _CALENDAR)


def _gaps(times: Sequence[datetime]) -> list[timedelta]:
    return [after - before for before, after in pairwise(times)]
