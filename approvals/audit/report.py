"""The result of a verification: its discrepancies, or what it did and did not prove."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum

from effects.errors import CounterfoilError
from effects.text import counted

#: What reading JSON of an unexpected shape can raise.
MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


class Evidence(StrEnum):
    """How far the history of people bears out an approval that was used."""

    PROVED = "approval with its membership"
    OLDER = "approval from before groups were recorded"
    OUTSIDE = "approval without its membership"
    EARLIER_BREAK = "approval with a break in its membership under an earlier policy"


class Discrepancy(Exception):
    """A record that Counterfoil cannot have written. Both attributes may hold untrusted text."""

    def __init__(self, record: str, what: str) -> None:
        super().__init__(f"{record}: {what}")
        self.record = record
        self.what = what


@contextmanager
def reading(record: str) -> Iterator[None]:
    """Turn any error from reading a record, which is untrusted JSON, into a `Discrepancy`."""
    try:
        yield
    except CounterfoilError as error:
        raise Discrepancy(record, str(error)) from error
    except MALFORMED:
        raise Discrepancy(record, "It is malformed.") from None


@dataclass
class Report:
    scope: Mapping[str, str]  # Empty for everything.
    exported_at: str | None = None  # None for the live database.
    trusted: bool = False  # Whether signatures were checked against keys known beforehand.
    signers: set[str] = field(default_factory=set)
    saved: list[int] = field(default_factory=list)  # The numbers of the saved checkpoints.
    # By noun. An event is "covered" by any checkpoint, and "anchored" by a saved one.
    counts: Counter[str] = field(default_factory=Counter)
    sign_offs: list[Mapping[str, object]] = field(default_factory=list)
    problems: list[Discrepancy] = field(default_factory=list)

    @property
    def subject(self) -> str:
        what = "all history"
        if "operation" in self.scope:
            what = f"operation {self.scope['operation']}"
        elif self.scope:
            since, until = self.scope.get("since", "the start"), self.scope.get("until", "the end")
            what = f"the operations begun from {since} to {until}"
        source = f"a bundle exported at {self.exported_at}" if self.exported_at else "the database"
        return f"{what}, in {source}"

    @property
    def proved(self) -> list[str]:
        return [] if self.problems else list(self._proved())

    @property
    def not_proved(self) -> list[str]:
        return [] if self.problems else list(self._not_proved())

    def _proved(self) -> Iterator[str]:
        count = self._count
        signer = f"the {'trusted ' * self.trusted}key {' or '.join(sorted(self.signers))}"
        if self.exported_at:
            yield f"The bundle is whole, as it was signed by {signer}."
        yield f"The chains of {count('event')} in {count('stream')} are unbroken."
        yield (
            f"The rows of {count('plan')}, {count('approval')}, {count('permit')}, "
            f"{count('operation')}, {count('attempt')}, {count('policy revision')} and "
            f"{count('delegation')} agree with their events."
        )
        if self.counts["attached file"]:
            yield f"The bytes of {count('attached file')} match the digests that the plans name."
        if self.counts["permit"]:
            yield (
                "Each plan that was sent had the delegation, the permit and the approvals that the "
                "policy of that moment required, for exactly its bytes."
            )
        if self.counts["sequence"]:
            yield (
                f"For {count('sequence')}, every plan is there under the sequence's digest. Each "
                "step was admitted after the one before it was applied, and each undo only for an "
                "applied step, last first, with nothing in doubt."
            )
        if self.counts["passed value"]:
            yield (
                f"For {count('passed value')}, what was sent is what the earlier step's recorded "
                "result holds."
            )
        if proved := self.counts[Evidence.PROVED]:
            yield (
                f"For {counted(proved, 'approval')} that a permit used, the history of people "
                "shows the role and the groups that its stage asked for, unbroken until then. "
                "Stages were met in order, by different people."
            )
        if self.counts["agreed change"]:
            yield (
                f"For {count('agreed change')} to the policy, people or agents, the quorum of "
                "admins that was in force agreed in person, to what was then changed."
            )
        if self.counts["signed decision"]:
            yield (
                f"For {count('signed decision')}, the signature holds: for that operation and "
                f"those bytes, by a passkey that {signer} had sealed as that person's."
            )
        if self.counts["finding"] or self.counts["correction"]:
            rows = f"{count('finding')} and {count('correction')}"
            yield f"The rows of {rows} agree with their events."
        for each in self.sign_offs:
            early = " The period was not over, so it holds only up to {as_of}."
            yield (
                "{actor} signed off {action} from {first_day} to {last_day} at {at}, and the "
                "records that this rested on still have the digest {digest}."
                + (early if each["as_of"] else "")
            ).format_map(each)
        if self.counts["checkpoint"]:
            covered = f"{self.counts['covered event']:,} of the events"
            yield f"{count('checkpoint')} by {signer} found {covered} as they are now."
        if self.saved and self.scope:
            # A withheld head may belong to a stream in the bundle, so only a count is certain.
            some = f"{self.counts['anchored event']:,} of the events"
            yield f"{some} are as a checkpoint that was kept elsewhere pinned them."
        elif self.saved:
            yield (
                f"Nothing that checkpoint {max(self.saved)}, kept elsewhere, pinned has been "
                "deleted, cut or rewritten since."
            )

    def _not_proved(self) -> Iterator[str]:
        if self.signers and not self.trusted:
            yield (
                "Who signed. No trusted key was given, so anyone could have made all of this with "
                "a key of their own. Give --key."
            )
        if self.scope:
            yield (
                "That this is complete. Part of a history cannot show that no operation and no "
                "later event was left out. A bundle of everything can."
            )
            if count := self.counts["event"] - self.counts["anchored event"]:
                yield (
                    f"That the events under no kept checkpoint ({count:,}) were not rewritten by "
                    "someone who holds the key."
                )
        elif not self.saved:
            yield (
                "That history was not cut back along with its latest checkpoints, or rewritten by "
                "someone who holds the key. Give --checkpoint, with one that was kept elsewhere."
            )
        elif later := self.counts["checkpoint"] - max(self.saved):
            yield f"The same of what came later: {later:,} of the checkpoints are newer than that."
        if count := self.counts["event"] - self.counts["covered event"]:
            yield f"That the events under no checkpoint ({count:,}) are as they were first written."
        if count := self.counts["unsigned approval"]:
            yield (
                f"That people gave the approvals without a passkey ({count:,}). "
                "They rest on the server's word."
            )
        if self.counts["signed decision"]:
            yield "What a signer's screen showed, or who held the passkey that was enrolled."
        if count := self.counts[Evidence.OLDER]:
            yield (
                f"That the givers of the older approvals ({count:,}) held their roles and groups. "
                "Earlier releases did not record them."
            )
        if count := self.counts[Evidence.OUTSIDE]:
            yield (
                f"That the givers of some approvals ({count:,}) held their roles and groups. "
                "They were added outside Counterfoil, and the history does not show it."
            )
        if count := self.counts[Evidence.EARLIER_BREAK]:
            yield (
                f"That some approvals ({count:,}) never stopped counting. Their givers left a "
                "group and rejoined it under an earlier policy, which may not have asked for it."
            )
        if count := self.counts["change without agreement"]:
            yield (
                f"That admins agreed to some changes made under a quorum ({count:,}). They came "
                "from the host, company sign-in or code, or their plans are not in this export."
            )
        if self.counts["permit"]:
            yield "That caps were kept."
        if count := self.counts["operation without a plan"]:
            operations = counted(count, "operation")
            yield f"Any authority for {operations} without a plan, run as a library call."
        if self.counts["attached file"]:
            yield "That an attached file is genuine, or that an approver read it."
        if self.sign_offs:
            yield (
                "That the records behind a sign-off are all that the destination held, that they "
                "were compared rightly, or that nothing was found afterwards."
            )
        if self.counts["operation"]:
            yield "What the provider did. A receipt is the server's record of its answer."

    def _count(self, noun: str) -> str:
        return counted(self.counts[noun], noun)
