"""Running every audit check, on the live database or on a bundle. Both give the same records."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from typing import BinaryIO

from approvals import signing_key
from approvals.audit import (
    administration,
    authority,
    bundles,
    hash_chain,
    rebuild,
    records,
    sequences,
)
from approvals.audit.amendments import Amendments
from approvals.audit.authority_history import AuthorityHistory
from approvals.audit.checkpoint_checks import CheckpointChecks, SavedCheckpoint
from approvals.audit.files import Files
from approvals.audit.reconciliation import Reconciliation
from approvals.audit.report import Discrepancy, Report, reading
from approvals.audit.scopes import SHARED, Scope
from approvals.audit.tables import Record, Unreadable
from effects import triggers
from effects.events import OPERATION_PREFIX, stream_of

# One act of tampering can spoil every record after it. The first few say where to look.
MAX_PROBLEMS = 20

#: Passes the records on, and may show progress meanwhile.
Progress = Callable[[Iterable[Record]], Iterable[Record]]


def of_database(
    scope: Scope = Scope(),  # noqa: B008 - frozen
    *,
    trusted: Collection[str] = (),
    saved: Sequence[SavedCheckpoint] = (),
    progress: Progress = iter,
) -> Report:
    """Verify the live database. The installation's own key is trusted as well as those given."""
    own = [signing_key.public_key()] if signing_key.exists() else []
    report = Report(scope.as_record())
    with closing(_Verifier(report, [*own, *trusted], saved)) as verifier:
        try:
            verifier.run(progress(records.read(scope)))
        except Unreadable as error:
            report.problems.append(Discrepancy("the database", str(error)))
    advice = "No triggers protect it. Run `migrate`, and find out who removed them."
    report.problems += [Discrepancy(f"table {name}", advice) for name in triggers.missing()]
    return report


def of_bundle(
    file: BinaryIO,
    *,
    trusted: Collection[str] = (),
    saved: Sequence[SavedCheckpoint] = (),
    progress: Progress = iter,
    max_line_megabytes: int = bundles.MAX_LINE_MEGABYTES,
) -> Report:
    """Verify a bundle, reading nothing but the file. Raises `InvalidInput` if it is no bundle."""
    try:
        reader = bundles.Reader(file, max_line_megabytes)
    except Discrepancy as discrepancy:
        return Report({}, exported_at="an unknown time", problems=[discrepancy])
    report = Report(reader.header["scope"], exported_at=reader.header["at"])
    with closing(_Verifier(report, trusted, saved)) as verifier, verifier.collecting():
        verifier.checkpoints.check_signer("the bundle", reader.header["key"])
        verifier.run(progress(reader))
    return report


class _Verifier:
    def __init__(
        self, report: Report, trusted: Collection[str], saved: Sequence[SavedCheckpoint]
    ) -> None:
        # A saved checkpoint names its key, so whoever saved it trusts that key.
        trusted = trusted or {each.key for each in saved}
        report.trusted = bool(trusted)
        self.report = report
        self.checkpoints = CheckpointChecks(report, trusted, saved)
        self.history = AuthorityHistory(self.checkpoints.check_signer)
        self.amendments = Amendments()
        self.changes = administration.Changes(self.history)
        self.files = Files()
        self.members: list[sequences.Member] = []  # Those read so far of the latest sequence.
        self.reconciliation = Reconciliation(report)

    def close(self) -> None:
        self.checkpoints.close()

    @contextmanager
    def collecting(self) -> Iterator[None]:
        try:
            yield
        except Discrepancy as discrepancy:
            self.report.problems.append(discrepancy)

    def run(self, contents: Iterable[Record]) -> None:
        problems = self.report.problems
        for record in contents:
            with self.collecting(), reading(str(record.get("name", "a record"))):
                self._check(record)
            if len(problems) >= MAX_PROBLEMS:
                return
        self._finish_sequence()
        for name, links in self.history.links.items():
            with self.collecting():
                self.checkpoints.check_stream(name, self.checkpoints.pop_heads(name), links)
            self.report.counts.update({"event": len(links), "stream": bool(links)})
        operation_id = self.report.scope.get("operation")
        if operation_id is not None and self.checkpoints.mark_seen(stream_of(operation_id)):
            problems.append(Discrepancy(stream_of(operation_id), "The whole stream is missing."))
        problems += islice(self.checkpoints.missing(), MAX_PROBLEMS)
        problems += islice(self.amendments.problems(), MAX_PROBLEMS)
        problems += islice(self.files.missing(), MAX_PROBLEMS)
        problems += islice(self.reconciliation.problems(), MAX_PROBLEMS)
        if not self.report.scope:
            problems += islice(self.changes.without_plans(), MAX_PROBLEMS)
        if not problems:
            with self.collecting(), reading("the history of changes"):
                self.report.counts["change without agreement"] = self.changes.count_unproved()
        del problems[MAX_PROBLEMS:]
        self.report.counts["policy revision"] = len(self.history.revisions)
        self.report.counts["delegation"] = len(self.history.delegations)

    def _check(self, record: Record) -> None:
        if record["record"] == "checkpoint":
            return self.checkpoints.add(record)
        if record["record"] == "file":
            self.report.counts["attached file"] += 1
            return self.files.add(record)
        if record["record"] == "records":
            return self.reconciliation.add_records(record)
        if record["record"] != "stream":
            raise Discrepancy("a record", f"Its kind, {record['record']}, is unknown.")
        name = str(record["name"])
        if name in SHARED:
            known = len(self.history.links[name])
            self.history.extend(record)
            return self.changes.add_events(name, self.history.links[name][known:])
        self.files.expect(record)
        heads = self.checkpoints.pop_heads(name)
        if not self.checkpoints.mark_seen(name):
            raise Discrepancy(name, "The stream appears twice.")
        links = hash_chain.verify(name, record["events"])
        self.checkpoints.check_stream(name, heads, links)
        self.report.counts.update({"event": len(links), "stream": 1})
        self.reconciliation.check_stream(name, record, links)
        if name.startswith(OPERATION_PREFIX):
            rebuilt = rebuild.from_events(links)
            self.amendments.add(name, rebuilt)
            rebuild.compare(name, record, rebuilt)
            if self.members and self.members[0].row["sequence"] != rebuilt.plan.get("sequence"):
                self._finish_sequence()
            if rebuilt.plan.get("sequence"):
                self.members.append(sequences.Member(name, record, rebuilt))
            else:
                self.report.counts.update(authority.check(name, record, rebuilt, self.history))
            self.report.counts["agreed change"] += self.changes.check_plan(name, record, rebuilt)
            self._count(rebuilt)
        return None

    def _finish_sequence(self) -> None:
        """Check the sequence whose streams have just been read. Its plans bear on each other."""
        members, self.members, counts = self.members, [], self.report.counts
        if not members:
            return
        key = members[0].row["sequence"]
        with self.collecting(), reading(f"sequence {key}"):
            counts.update({"passed value": sequences.check(key, members), "sequence": 1})
            for each in members:
                counts.update(
                    authority.check(each.stream, each.record, each.rebuilt, self.history, members)
                )

    def _count(self, rebuilt: rebuild.Rebuilt) -> None:
        counts, approvals = self.report.counts, rebuilt.approvals.values()
        counts["plan"] += bool(rebuilt.plan)
        counts["approval"] += len(approvals)
        counts["unsigned approval"] += sum(not each["signature"] for each in approvals)
        counts["signed decision"] += len(rebuilt.signed)
        counts["permit"] += bool(rebuilt.permit)
        counts["operation"] += bool(rebuilt.operation)
        counts["operation without a plan"] += bool(rebuilt.operation and not rebuilt.plan)
        counts["attempt"] += len(rebuilt.attempts)
