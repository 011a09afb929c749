"""The report of a contract check."""

from dataclasses import dataclass
from enum import StrEnum

from effects.testing.faults import Fault
from effects.text import visible


class Verdict(StrEnum):
    HELD = "held"
    BROKEN = "broken"
    NOT_TESTED = "not tested"


@dataclass(frozen=True)
class Finding:
    claim: str
    verdict: Verdict
    detail: str


@dataclass(frozen=True)
class ContractReport:
    """One finding for each claim that the contract makes. It is truthy unless one is broken."""

    contract: str
    findings: tuple[Finding, ...]
    faults: tuple[Fault, ...]  # Those that struck.

    @property
    def held(self) -> list[str]:
        return self._claims(Verdict.HELD)

    @property
    def broken(self) -> list[str]:
        return self._claims(Verdict.BROKEN)

    @property
    def not_tested(self) -> list[str]:
        return self._claims(Verdict.NOT_TESTED)

    def __bool__(self) -> bool:
        return not self.broken

    def __getitem__(self, claim: str) -> Finding:
        return {finding.claim: finding for finding in self.findings}[claim]

    def __str__(self) -> str:
        lines = [
            f"{each.verdict:<10}  {each.claim:<15}  {visible(each.detail)}"
            for each in self.findings
        ]
        totals = ", ".join(f"{len(self._claims(verdict))} {verdict}" for verdict in Verdict)
        summary = f"{self.contract}: {totals}, under {len(self.faults)} of {len(Fault)} faults."
        return "\n".join([*lines, summary])

    def _claims(self, verdict: Verdict) -> list[str]:
        return [finding.claim for finding in self.findings if finding.verdict is verdict]
