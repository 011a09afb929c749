import sys
from argparse import ArgumentParser
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError
from tqdm import tqdm

from approvals import actions
from approvals.lifecycle import transitions
from approvals.management.typed import day
from approvals.models import Correction, Finding, Run
from approvals.reconciliation import decisions, runs, values
from approvals.reconciliation.statements import command_line
from effects import events, interface
from effects.errors import NotFound
from effects.management import base
from effects.money import format_money
from effects.text import counted, visible

# The page and --json have them all.
MAX_FINDINGS_SHOWN = 100


class Command(base.Command):
    help = "Compare the ledger with what a destination holds."

    def add_arguments(self, parser: ArgumentParser) -> None:
        words = "Compare a period. Exit with 1 if a finding is open, or the run is incomplete."
        run = self.add_subcommand(parser, "run", self.run, words, json=True)
        run.add_argument("action", metavar="ACTION")
        for name, side in (("--from", "first"), ("--to", "last")):
            words = f"The period's {side} day."
            run.add_argument(
                name, dest=f"{side}_day", required=True, type=day, metavar="YYYY-MM-DD", help=words
            )
        words = "Compare with this CSV, Excel or camt.053 file, and not with the action's listing."
        run.add_argument("--statement", type=Path, metavar="FILE", help=words)
        words = "Say how the statement is read, such as date=Booked or dates=dmy. It is remembered."
        run.add_argument("--map", action="append", default=[], metavar="FIELD=VALUE", help=words)

        explain = self.add_subcommand(parser, "explain", self.explain, "Explain a finding.")
        explain.add_argument("finding", type=int, metavar="FINDING")
        explain.add_argument("--reason", required=True)

        words = "Accept the match that is suggested between two findings."
        accept = self.add_subcommand(parser, "accept", self.accept, words)
        accept.add_argument("findings", type=int, nargs=2, metavar="FINDING")

        words = "Record what really happened beside an operation's final status."
        correct = self.add_subcommand(parser, "correct", self.correct, words)
        correct.add_argument("operation", metavar="OPERATION")
        correct.add_argument("--outcome", required=True, choices=Correction.Outcome.values)
        correct.add_argument("--reason", required=True)
        correct.add_argument("--evidence", required=True, help="Where the proof can be found.")
        correct.add_argument("--finding", type=int, help="The finding that this closes.")

        words = "Sign off a period, as its latest run found it."
        sign_off = self.add_subcommand(parser, "sign-off", self.sign_off, words)
        sign_off.add_argument("run", type=int, metavar="RUN")
        sign_off.add_argument("--note", default="")

    def run(
        self, *, action: str, first_day: date, last_day: date, json: bool, **options: Any
    ) -> None:
        statement = self._statement(
            action, options["statement"], options["map"], first_day, last_day
        )
        with tqdm(unit=" rows", leave=False, disable=not sys.stderr.isatty()) as bar:
            run = runs.run_now(
                action,
                first_day,
                last_day,
                actor=base.terminal_user(),
                statement=statement,
                on_progress=partial(_show, bar),
            )
        if json:
            self.write_json(_as_json(run))
        else:
            self._write_result(run)
        if refusal := decisions.what_is_left(run):
            raise CommandError(visible(refusal.message))

    def explain(self, *, finding: int, reason: str, **options: Any) -> None:
        decisions.explain(_finding(finding), actor=base.terminal_user(), explanation=reason)
        self.stdout.write(f"Finding {finding} is explained.")

    def accept(self, *, findings: list[int], **options: Any) -> None:
        first, second = map(_finding, findings)
        decisions.accept(first, second, actor=base.terminal_user())
        self.stdout.write(f"Findings {first.pk} and {second.pk} are matched.")

    def correct(self, *, operation: str, finding: int | None, **options: Any) -> None:
        plan = transitions.find(interface.full_id(operation))
        decisions.correct(
            plan,
            actor=base.terminal_user(),
            finding=None if finding is None else _finding(finding),
            **{name: options[name] for name in ("outcome", "reason", "evidence")},
        )
        self.stdout.write(f"Corrected {visible(plan.id)}. Its status stays {plan.status}.")

    def sign_off(self, *, run: int, note: str, **options: Any) -> None:
        if (found := Run.objects.filter(id=run).first()) is None:
            raise NotFound(f"There is no run {run}.")
        signed = decisions.sign_off(found, actor=base.terminal_user(), note=note)
        self.stdout.write(f"Signed off {signed.period}. Its records' digest is {signed.digest}.")
        if found.began_early:
            as_of = events.timestamp(found.created_at)
            self.stdout.write(f"The period was not over, so this holds only up to {as_of}.")

    def _statement(
        self, action: str, path: Path | None, entries: list[str], first_day: date, last_day: date
    ) -> runs.Statement | None:
        if path is None:
            if entries:
                raise CommandError("--map needs --statement.")
            return None
        reading = command_line.read(actions.named(action), path, entries, base.terminal_user())
        used = ", ".join(f"{field}={value}" for field, value in reading.mapping.items())
        lines = [f"Read {counted(reading.count, 'record')} with {used}.", *reading.notes()]
        if statuses := reading.statuses():
            lines.append(f"These statuses count as applied: {statuses}.")
        if warning := reading.warning_for(first_day, last_day):
            lines.append(warning)
        for line in lines:
            self.stderr.write(visible(line), style_func=str)
        return runs.Statement(path.name, reading.records())

    def _write_result(self, run: Run) -> None:
        self.stdout.write(f"{run} of {run.period}: {run.matched:,} matched.")
        if run.unsettled:
            self.stdout.write(f"Left out, as they have no outcome yet: {run.unsettled:,}.")
        for total in run.totals:
            amounts = (total.ledger, total.destination, total.difference)
            money = [format_money(amount, total.currency) for amount in amounts]
            self.stdout.write("Ledger {}, destination {}, difference {}.".format(*money))
        still_open = run.period.findings.filter(status=Finding.Status.OPEN).order_by("kind", "id")
        rows = [_as_row(each) for each in still_open[:MAX_FINDINGS_SHOWN]]
        empty = "No finding is open." if run.complete else "No finding so far."
        self.write_listing(rows, json=False, empty=empty)
        if (more := still_open.count() - len(rows)) > 0:
            self.stdout.write(f"And {more:,} more, which --json lists.")


def _show(bar: "tqdm[Any]", run: Run) -> None:
    if bar.disable:
        return
    is_running = run.status == Run.Status.RUNNING
    step = run.get_step_display() if is_running else "Waiting for another run"
    bar.total = run.total
    if bar.desc != step:
        bar.set_description_str(step, refresh=False)
        bar.reset()
    bar.update(run.done - bar.n)


def _finding(number: int) -> Finding:
    if finding := Finding.objects.filter(id=number).first():
        return finding
    raise NotFound(f"There is no finding {number}.")


def _as_row(finding: Finding) -> dict[str, object]:
    return {
        "finding": finding.pk,
        "kind": finding.kind,
        "operation": finding.plan_id,
        "record": finding.record_id,
        "amount": values.money(finding.amount_minor, finding.currency),
        "may_match": finding.counterpart_id,
    }


def _as_json(run: Run) -> dict[str, object]:
    period = run.period
    standing = period.findings.exclude(status__in=[Finding.Status.GONE, Finding.Status.MATCHED])
    return {
        "run": run.pk,
        "action": period.action,
        "from": period.first_day,
        "to": period.last_day,
        "source": run.source,
        "complete": run.complete,
        "problem": run.problem or None,
        "records": run.record_count,
        "digest": run.digest,
        "matched": run.matched,
        "unsettled": run.unsettled,
        "totals": [vars(each) | {"difference": each.difference} for each in run.totals],
        "findings": [_finding_as_json(each) for each in standing.order_by("id").iterator()],
    }


def _finding_as_json(finding: Finding) -> dict[str, object]:
    return {
        "id": finding.pk,
        "kind": finding.kind,
        "status": finding.status,
        "operation_id": finding.plan_id,
        "record_id": finding.record_id,
        "at": finding.at,
        "amount_minor": finding.amount_minor,
        "currency": finding.currency,
        "detail": finding.detail,
        "may_match": finding.counterpart_id,
        "explanation": finding.explanation or None,
    }
