"""Checking checkpoints, and holding each stream against the heads that they pin."""

import json
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from approvals import signing_key
from approvals.audit import checkpoints, hash_chain
from approvals.audit.hash_chain import Link
from approvals.audit.records import Record
from approvals.audit.report import Discrepancy, Report, reading
from effects import canonical
from effects.errors import InvalidInput


@dataclass(frozen=True)
class SavedCheckpoint:
    """A checkpoint that was kept where the server cannot reach it."""

    number: int
    key: str
    statement: str

    @classmethod
    def read(cls, content: str) -> "SavedCheckpoint":
        """What `audit checkpoint` printed, or the body of the webhook."""
        try:
            signed = json.loads(content)
            signed = signed.get("data", signed)
            statement, signature = signed["statement"], signed["signature"]
            said = json.loads(statement)
            kept = cls(int(said["number"]), said["key"], statement)
        except (
            ArithmeticError,
            AttributeError,
            LookupError,
            RecursionError,
            TypeError,
            ValueError,
        ):
            raise InvalidInput("It is not a checkpoint as `audit checkpoint` prints one.") from None
        if not signing_key.verify(kept.key, checkpoints.PURPOSE, statement, signature):
            raise InvalidInput("Its signature does not hold, so it has been changed.")
        return kept


class CheckpointChecks:
    def __init__(
        self, report: Report, trusted: Collection[str], kept: Sequence[SavedCheckpoint]
    ) -> None:
        self.report, self.trusted = report, trusted
        self.unseen = list(kept)
        self.number = 0
        self.previous: str | None = None
        self.run_start = 1  # Since this checkpoint, each has been seen to follow the one before.
        self.vouched: list[range] = []  # The checkpoints that kept ones lead back to.
        # There is a head for every operation there ever was. This spills them to a scratch file.
        self.heads = sqlite3.connect("")
        self.heads.executescript(
            "CREATE TABLE head (stream, sequence, digest, checkpoint);"
            "CREATE INDEX by_stream ON head (stream, sequence);"
            "CREATE TABLE seen (stream PRIMARY KEY)"
        )

    def close(self) -> None:
        self.heads.close()

    def add(self, record: Record) -> None:
        if self.heads.execute("SELECT 1 FROM seen").fetchone():
            raise Discrepancy(f"checkpoint {record['number']}", "It comes after a stream.")
        last, previous = self.number, self.previous
        number, statement = record["number"], record["statement"]
        name = f"checkpoint {number}"
        kept = [each for each in self.unseen if each.number == number]
        self.unseen = [each for each in self.unseen if each.number != number]
        with reading(name):
            self.number, self.previous = int(number), canonical.digest(statement)
            said = json.loads(statement)
            if not signing_key.verify(
                said["key"], checkpoints.PURPOSE, statement, record["signature"]
            ):
                raise Discrepancy(name, "Its signature does not hold.")
            self.admit_signer(name, said["key"])
            told = {"number": said["number"], "created_at": said["at"], "through": said["through"]}
            hash_chain.agree(name, record, told, "its statement says")
            if any(each.statement != statement for each in kept):
                raise Discrepancy(
                    name, "It is not the one that was kept: history has been rewritten."
                )
            heads = [(each["stream"], each["sequence"], each["digest"]) for each in record["heads"]]
            # A bundle of everything may withhold nothing.
            withheld = record["withheld"] if self.report.scope else []
            leaves = [*(checkpoints.leaf(*head) for head in heads), *withheld]
            if checkpoints.root(leaves) != said["heads"]:
                raise Discrepancy(name, "Its list of heads is not the one that was signed.")
            self.heads.executemany(
                "INSERT INTO head VALUES (?, ?, ?, ?)",
                [(str(each[0]), int(each[1]), str(each[2]), number) for each in heads],
            )
            if number <= last:
                raise Discrepancy(name, "It is repeated or out of order.")
            if number > last + 1 and not self.report.scope:
                raise Discrepancy(f"checkpoint {last + 1}", "It is missing.")
            if number == last + 1 and said["previous"] != previous:
                raise Discrepancy(name, f"It does not follow checkpoint {last}. One was replaced.")
        self.report.counts["checkpoint"] += 1
        if number != last + 1:
            self.run_start = number
        if kept:
            self.report.kept.append(number)
            self.vouched.append(range(self.run_start, number + 1))

    def admit_signer(self, name: str, key: str) -> None:
        if self.trusted and key not in self.trusted:
            raise Discrepancy(name, f"It is signed by the key {key}, which is not a trusted one.")
        self.report.signers.add(key)

    def is_first_sight(self, stream: str) -> bool:
        return bool(self.heads.execute("INSERT OR IGNORE INTO seen VALUES (?)", [stream]).rowcount)

    def take(self, stream: str) -> list[Any]:
        """The stream's heads. Those that nobody takes are of streams that are gone."""
        found = self.heads.execute(
            "SELECT sequence, digest, checkpoint FROM head WHERE stream = ? ORDER BY 1, 3", [stream]
        ).fetchall()
        self.heads.execute("DELETE FROM head WHERE stream = ?", [stream])
        return found

    def hold(self, stream: str, heads: list[Any], links: Sequence[Link]) -> None:
        """`links` is the whole stream."""
        for sequence, digest, number in heads:
            if not links:
                raise _deleted(stream, number)
            if sequence > len(links):
                raise Discrepancy(
                    f"{stream}, event {len(links) + 1}",
                    f"It is missing. Checkpoint {number} saw this stream reach event {sequence}.",
                )
            if sequence < 1 or links[sequence - 1].digest != digest:
                raise Discrepancy(
                    f"{stream}, event {sequence}",
                    f"It, or one before it, was rewritten after checkpoint {number}.",
                )
        self.report.counts["pinned event"] += heads[-1][0] if heads else 0
        vouched = (at for at, _, number in heads if any(number in run for run in self.vouched))
        self.report.counts["kept event"] += max(vouched, default=0)

    def left_over(self) -> Iterator[Discrepancy]:
        for kept in self.unseen:
            why = (
                "This part of the history does not hold it. Export everything to check against it."
                if self.report.scope
                else "It is missing: history was cut back, or this copy is older than it."
            )
            yield Discrepancy(f"checkpoint {kept.number}", why)
        for stream, number in self.heads.execute(
            "SELECT stream, MIN(checkpoint) FROM head GROUP BY 1"
        ):
            yield _deleted(stream, number)


def _deleted(stream: str, checkpoint: int) -> Discrepancy:
    return Discrepancy(stream, f"The whole stream is missing. Checkpoint {checkpoint} saw it.")
