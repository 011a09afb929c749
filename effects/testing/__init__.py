"""The fault kit: a fake provider, a fake clock, a fault proxy and the contract check."""

from effects.testing.check import check_contract
from effects.testing.clock import FakeClock
from effects.testing.faults import Fault
from effects.testing.provider import FakeProvider
from effects.testing.proxy import FaultProxy
from effects.testing.report import ContractReport, Verdict

__all__ = [
    "ContractReport",
    "FakeClock",
    "FakeProvider",
    "Fault",
    "FaultProxy",
    "Verdict",
    "check_contract",
]
