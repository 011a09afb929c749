"""Verifying history. A bundle and the live database give the same records to the same checks."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from typing import BinaryIO

from approvals import signing_key
from approvals.audit import authority, bundles, hash_chain, rebuild, records
from approvals.audit.amendments import Amendments
from approvals.audit.authority_history import AuthorityHistory
from approvals.audit.checkpoint_checks import CheckpointChecks, SavedCheckpoint
from approvals.audit.records import SHARED, Record, Scope
from approvals.audit.report import Discrepancy, Report, reading
from effects import triggers
from effects.events import OPERATION_PREFIX, stream_of

# One act of tampering can spoil every record after it. The first few say where to look.
MAX_PROBLEMS = 20

#: Passes the records on, and may show progress meanwhile.
Watcher = Callable[[Iterable[Record]], Iterable[Record]]


def of_database(
    scope: Scope = Scope(),  # noqa: B008 - frozen
    *,
    trusted: Collection[str] = (),
    kept: Sequence[SavedCheckpoint] = (),
    watch: Watcher = iter,
) -> Report:
    """The installation's own key is trusted beside those given."""
    own = [signing_key.public_key()] if signing_key.exists() else []
    with closing(_Verifier(Report(scope.as_record()), [*own, *trusted], kept)) as verifier:
        try:
            verifier.run(watch(records.read(scope)))
        except records.Unreadable as error:
            verifier.report.problems.append(Discrepancy("the database", str(error)))
    advice = "No triggers protect it. Run `migrate`, and find out who removed them."
    verifier.report.problems += [
        Discrepancy(f"table {name}", advice) for name in triggers.missing()
    ]
    return verifier.report


def of_bundle(
    file: BinaryIO,
    *,
    trusted: Collection[str] = (),
    kept: Sequence[SavedCheckpoint] = (),
    watch: Watcher = iter,
) -> Report:
    """Reads nothing but the file. Raises `InvalidInput` if that is no bundle at all."""
    try:
        reader = bundles.Reader(file)
    except Discrepancy as wrong:
        return Report({}, exported_at="an unknown time", problems=[wrong])
    report = Report(reader.header["scope"], exported_at=reader.header["at"])
    with closing(_Verifier(report, trusted, kept)) as verifier, verifier.noting():
        verifier.pins.admit_signer("the bundle", reader.header["key"])
        verifier.run(watch(reader))
    return report


class _Verifier:
    def __init__(
        self, report: Report, trusted: Collection[str], kept: Sequence[SavedCheckpoint]
    ) -> None:
        # Whoever kept a checkpoint kept its key with it.
        trusted = trusted or {each.key for each in kept}
        report.trusted = bool(trusted)
        self.report = report
        self.pins = CheckpointChecks(report, trusted, kept)
        self.history = AuthorityHistory(self.pins.admit_signer)
        self.amendments = Amendments()

    def close(self) -> None:
        self.pins.close()

    @contextmanager
    def noting(self) -> Iterator[None]:
        try:
            yield
        except Discrepancy as wrong:
            self.report.problems.append(wrong)

    def run(self, contents: Iterable[Record]) -> None:
        problems = self.report.problems
        for record in contents:
            with self.noting(), reading(str(record.get("name", "a record"))):
                self._check(record)
            if len(problems) >= MAX_PROBLEMS:
                return
        for name, links in self.history.links.items():
            with self.noting():
                self.pins.hold(name, self.pins.take(name), links)
            self.report.counts.update({"event": len(links), "stream": bool(links)})
        promised = self.report.scope.get("operation")
        if promised is not None and self.pins.is_first_sight(stream_of(promised)):
            problems.append(Discrepancy(stream_of(promised), "The whole stream is missing."))
        problems += islice(self.pins.left_over(), MAX_PROBLEMS)
        problems += islice(self.amendments.problems(), MAX_PROBLEMS)
        del problems[MAX_PROBLEMS:]
        self.report.counts["policy revision"] = len(self.history.revisions)
        self.report.counts["delegation"] = len(self.history.delegations)

    def _check(self, record: Record) -> None:
        if record["record"] == "checkpoint":
            return self.pins.add(record)
        if record["record"] != "stream":
            raise Discrepancy("a record", f"Its kind, {record['record']}, is unknown.")
        name = str(record["name"])
        if name in SHARED:
            return self.history.extend(record)
        heads = self.pins.take(name)
        if not self.pins.is_first_sight(name):
            raise Discrepancy(name, "The stream appears twice.")
        links = hash_chain.follow(name, record["events"])
        self.pins.hold(name, heads, links)
        self.report.counts.update({"event": len(links), "stream": 1})
        if name.startswith(OPERATION_PREFIX):
            rebuilt = rebuild.from_events(links)
            self.amendments.add(name, rebuilt)
            rebuild.compare(name, record, rebuilt)
            authority.check(name, record, rebuilt, self.history)
            self._count(rebuilt)
        return None

    def _count(self, rebuilt: rebuild.Rebuilt) -> None:
        self.report.counts.update(
            {
                "plan": bool(rebuilt.plan),
                "approval": len(rebuilt.approvals),
                "unsigned approval": sum(
                    not each["signature"] for each in rebuilt.approvals.values()
                ),
                "signed decision": len(rebuilt.signed),
                "permit": bool(rebuilt.permit),
                "operation": bool(rebuilt.operation),
                "operation without a plan": bool(rebuilt.operation and not rebuilt.plan),
                "attempt": len(rebuilt.attempts),
            }
        )
