"""The checks of findings, corrections and sign-offs, and of the records behind a sign-off. Pure."""

import hashlib
from collections.abc import Iterator, Sequence

from approvals.audit import hash_chain
from approvals.audit.hash_chain import Link
from approvals.audit.report import Discrepancy, Report
from approvals.audit.tables import CORRECTIONS, FINDINGS, PERIODS, Record
from approvals.event_types import GatewayEvent

_STATUS_AFTER: dict[str, str] = {
    GatewayEvent.FINDING_OPENED: "open",
    GatewayEvent.FINDING_GONE: "gone",
    GatewayEvent.FINDING_EXPLAINED: "explained",
    GatewayEvent.FINDING_CORRECTED: "corrected",
    GatewayEvent.MATCH_ACCEPTED: "matched",
}


class Reconciliation:
    def __init__(self, report: Report) -> None:
        self._report = report
        # By run: the event that signed it off, and the hash of its records so far.
        self._signed: dict[int, tuple[Link, hashlib._Hash]] = {}

    def check_stream(self, name: str, record: Record, links: Sequence[Link]) -> None:
        if name.startswith(PERIODS):
            self._check_sign_offs(name, record, links)
        elif name.startswith(FINDINGS):
            expected = {None: _finding(links)} if links else {}
            hash_chain.compare_rows(f"{name}, finding", record["findings"], expected)
            self._report.counts["finding"] += 1
        elif name.startswith(CORRECTIONS):
            made = {link.data["correction"]: _correction(link) for link in links}
            hash_chain.compare_rows(f"{name}, correction", record["corrections"], made, "id")
            self._report.counts["correction"] += len(made)

    def add_records(self, record: Record) -> None:
        if record["run"] not in self._signed:
            raise Discrepancy(f"run {record['run']}", "No sign-off before it rests on its records.")
        self._signed[record["run"]][1].update(record["lines"].encode())

    def problems(self) -> Iterator[Discrepancy]:
        for link, read in self._signed.values():
            if read.hexdigest() != link.data["digest"]:
                yield Discrepancy(str(link), "Its records do not match the digest that was signed.")

    def _check_sign_offs(self, name: str, record: Record, links: Sequence[Link]) -> None:
        signed = [link for link in links if link.type == GatewayEvent.PERIOD_SIGNED_OFF]
        rows = [{**row, "number": number} for number, row in enumerate(record["sign_offs"], 1)]
        expected = dict(enumerate(map(_sign_off, signed), 1))
        hash_chain.compare_rows(f"{name}, sign-off", rows, expected, "number")
        for link in signed:
            self._signed[link.data["run"]] = (link, hashlib.sha256())
            told = {key: link.data[key] for key in ("action", "first_day", "last_day", "digest")}
            told |= {"actor": link.actor, "at": link.at, "as_of": link.data.get("as_of")}
            self._report.sign_offs.append(told)


def _sign_off(link: Link) -> Record:
    data = link.data
    return {
        **{f"period__{key}": data[key] for key in ("action", "first_day", "last_day")},
        **{key: data[key] for key in ("run", "digest", "note")},
        "run__sums": data["totals"],
        "actor": link.actor,
        "at": link.at,
    }


def _finding(links: Sequence[Link]) -> Record:
    found, last = links[0].data, links[-1]
    expected = {
        **{key: found[key] for key in ("action", "kind", "detail", "first_day", "last_day")},
        **{key: found[key] for key in ("amount_minor", "currency")},
        "plan": found["operation"],
        "record_id": found["record"],
        "status": _STATUS_AFTER[last.type],
        "closed_by": last.actor,
    }
    if last.type == GatewayEvent.FINDING_EXPLAINED:
        expected["explanation"] = last.data["explanation"]
    return expected


def _correction(link: Link) -> Record:
    told = {key: link.data[key] for key in ("outcome", "reason", "evidence", "finding")}
    return {**told, "actor": link.actor, "at": link.at}
