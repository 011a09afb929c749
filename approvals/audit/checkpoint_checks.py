"""Verifying checkpoints, and comparing each stream with the heads that they signed."""

import json
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from approvals import signing_key
from approvals.audit import checkpoints, hash_chain
from approvals.audit.hash_chain import Link
from approvals.audit.report import MALFORMED, Discrepancy, Report, reading
from approvals.audit.tables import Record
from effects import canonical
from effects.errors import InvalidInput


@dataclass(frozen=True)
class SavedCheckpoint:
    """A checkpoint that someone saved where the server cannot change it."""

    number: int
    key: str
    statement: str

    @classmethod
    def read(cls, content: str) -> "SavedCheckpoint":
        """Parse and verify the output of `audit checkpoint`, or the body of the webhook."""
        try:
            signed = json.loads(content)
            signed = signed.get("data", signed)
            statement, signature = signed["statement"], signed["signature"]
            body = json.loads(statement)
            saved = cls(int(body["number"]), body["key"], statement)
        except MALFORMED:
            raise InvalidInput("It is not a checkpoint as `audit checkpoint` prints one.") from None
        if not signing_key.verify(saved.key, checkpoints.PURPOSE, statement, signature):
            raise InvalidInput("Its signature does not hold, so it has been changed.")
        return saved


class CheckpointChecks:
    def __init__(
        self, report: Report, trusted: Collection[str], saved: Sequence[SavedCheckpoint]
    ) -> None:
        self.report, self.trusted = report, trusted
        self.unseen = list(saved)
        self.number = 0
        self.previous: str | None = None
        self.run_start = 1  # The checkpoints from this one on form an unbroken chain.
        self.anchored: list[range] = []  # Unbroken chains that end in a saved checkpoint.
        # Every operation ever made has a head, so they go in a temporary database, not in memory.
        self.database = sqlite3.connect("")
        self.database.executescript(
            "CREATE TABLE head (stream, sequence, digest, checkpoint);"
            "CREATE INDEX by_stream ON head (stream, sequence);"
            "CREATE TABLE seen (stream PRIMARY KEY)"
        )

    def close(self) -> None:
        self.database.close()

    def add(self, record: Record) -> None:
        if self.database.execute("SELECT 1 FROM seen").fetchone():
            raise Discrepancy(f"checkpoint {record['number']}", "It comes after a stream.")
        last, previous = self.number, self.previous
        number, statement = record["number"], record["statement"]
        name = f"checkpoint {number}"
        saved = [each for each in self.unseen if each.number == number]
        self.unseen = [each for each in self.unseen if each.number != number]
        with reading(name):
            self.number, self.previous = int(number), canonical.digest(statement)
            body = json.loads(statement)
            key = body["key"]
            if not signing_key.verify(key, checkpoints.PURPOSE, statement, record["signature"]):
                raise Discrepancy(name, "Its signature does not hold.")
            self.check_signer(name, key)
            row = {"number": body["number"], "created_at": body["at"], "through": body["through"]}
            hash_chain.compare(name, record, row, "its statement says")
            if any(each.statement != statement for each in saved):
                raise Discrepancy(
                    name, "It is not the one that was kept: history has been rewritten."
                )
            heads = [(each["stream"], each["sequence"], each["digest"]) for each in record["heads"]]
            # Only a partial bundle may withhold heads.
            withheld = record["withheld"] if self.report.scope else []
            if heads or withheld is not None:  # With neither, it only links its neighbours.
                leaves = [*(checkpoints.leaf(*head) for head in heads), *withheld]
                if checkpoints.root(leaves) != body["heads"]:
                    raise Discrepancy(name, "Its list of heads is not the one that was signed.")
            self.database.executemany(
                "INSERT INTO head VALUES (?, ?, ?, ?)",
                [(str(each[0]), int(each[1]), str(each[2]), number) for each in heads],
            )
            if number <= last:
                raise Discrepancy(name, "It is repeated or out of order.")
            if number > last + 1 and not self.report.scope:
                raise Discrepancy(f"checkpoint {last + 1}", "It is missing.")
            if number == last + 1 and body["previous"] != previous:
                raise Discrepancy(name, f"It does not follow checkpoint {last}. One was replaced.")
        self.report.counts["checkpoint"] += 1
        if number != last + 1:
            self.run_start = number
        if saved:
            self.report.saved.append(number)
            self.anchored.append(range(self.run_start, number + 1))

    def check_signer(self, name: str, key: str) -> None:
        if self.trusted and key not in self.trusted:
            raise Discrepancy(name, f"It is signed by the key {key}, which is not a trusted one.")
        self.report.signers.add(key)

    def mark_seen(self, stream: str) -> bool:
        """Record that the stream has been read. Return False if it had been already."""
        inserted = self.database.execute("INSERT OR IGNORE INTO seen VALUES (?)", [stream])
        return bool(inserted.rowcount)

    def pop_heads(self, stream: str) -> list[Any]:
        """Remove and return a stream's heads. Any left at the end belong to deleted streams."""
        found = self.database.execute(
            "SELECT sequence, digest, checkpoint FROM head WHERE stream = ? ORDER BY 1, 3", [stream]
        ).fetchall()
        self.database.execute("DELETE FROM head WHERE stream = ?", [stream])
        return found

    def check_stream(self, stream: str, heads: list[Any], links: Sequence[Link]) -> None:
        """Check that each signed head is still in `links`, which must be the whole stream."""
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
        self.report.counts["covered event"] += heads[-1][0] if heads else 0
        anchored = (at for at, _, number in heads if any(number in run for run in self.anchored))
        self.report.counts["anchored event"] += max(anchored, default=0)

    def missing(self) -> Iterator[Discrepancy]:
        for saved in self.unseen:
            why = (
                "This part of the history does not hold it. Export the part again to check it."
                if self.report.scope
                else "It is missing: history was cut back, or this copy is older than it."
            )
            yield Discrepancy(f"checkpoint {saved.number}", why)
        unread = self.database.execute("SELECT stream, MIN(checkpoint) FROM head GROUP BY 1")
        for stream, number in unread:
            yield _deleted(stream, number)


def _deleted(stream: str, checkpoint: int) -> Discrepancy:
    return Discrepancy(stream, f"The whole stream is missing. Checkpoint {checkpoint} saw it.")
