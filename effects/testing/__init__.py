"""The fault kit: a fake provider, a fake clock and a fault proxy."""

from effects.testing.clock import FakeClock
from effects.testing.faults import Fault
from effects.testing.provider import FakeProvider
from effects.testing.proxy import FaultProxy

__all__ = ["FakeClock", "FakeProvider", "Fault", "FaultProxy"]
