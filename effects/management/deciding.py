"""The `ledger` subcommands that check or settle operations, chosen by ID or by filters."""

import os
import sys
from argparse import ArgumentParser
from collections.abc import Collection, Sequence
from contextlib import closing
from typing import Any

from django.core.management.base import CommandError
from django.db import connection
from tqdm import tqdm

from effects import canonical, seam, sql
from effects.contracts import UNCERTAIN, EffectStatus, check_name
from effects.desk import backlog, bulk, groups, lookup, next_step
from effects.desk.resolving import Decision
from effects.errors import CounterfoilError, InvalidInput, NotFound, Refused
from effects.ledger import pauses
from effects.ledger.resolutions import Statement, Verdict
from effects.management import base
from effects.models import Operation
from effects.money import format_money
from effects.text import visible

ID_HELP = "AGENT/ID, or a bare ID where it is unique."
USAGE_ERROR = 2  # The exit status that argparse gives to a missing argument.
_DONE = {
    Verdict.CHECK: "checked",
    Verdict.CONFIRM: "confirmed",
    Verdict.REJECT: "rejected",
    Verdict.RETRY: "retried",
}


def add_group_filters(parser: ArgumentParser) -> None:
    parser.add_argument("--action", help="Only those of this action.")
    parser.add_argument("--cause", help="Only those in doubt for this cause.")


def add_selection(parser: ArgumentParser, verdict: Verdict) -> None:
    parser.set_defaults(verdict=verdict)
    parser.add_argument("name", metavar="ID", nargs="*", default=[], help=ID_HELP)
    add_group_filters(parser)
    statuses = sorted(each.value for each in (*UNCERTAIN, EffectStatus.DISPATCHED))
    parser.add_argument("--status", action="append", choices=statuses, help="May be repeated.")
    parser.add_argument("--dry-run", action="store_true", help="Only show what would be done.")


def empty_ledger_warning() -> str:
    """Warn if the ledger is empty: run from the wrong folder, a command starts a new one."""
    if Operation.objects.exists():
        return ""
    database = visible(str(connection.settings_dict["NAME"]))
    return f"There are no operations yet. Check that this is the right ledger: {database}"


def decide(command: base.Command, *, name: Sequence[str], dry_run: bool, **options: Any) -> None:
    """Apply the subcommand's verdict. Raise `CommandError` if any operation was refused."""
    filters = options["action"], options["cause"], options["status"]
    if bool(name) == any(each is not None for each in filters):
        advice = "Give IDs, or filters (--action, --cause, --status), but not both."
        raise CommandError(advice, returncode=USAGE_ERROR)
    decision = _decision(options, is_one=len(name) == 1)
    if decision.verdict is not Verdict.CONFIRM:
        for check in base.before_probing:
            check()
    if len(name) == 1 and not dry_run:
        return _decide_one(command, decision, name[0])

    selection, refused = _named(command, name) if name else (_filtered(*filters), 0)
    if not (selection or refused):
        return _say(command, empty_ledger_warning() or "No operation in doubt matches.")
    _warn_of_needs(command, decision, selection)
    done = (_preview if dry_run else _run)(command, decision, selection)
    refused += len(selection) - len(done)
    would = "would be " if dry_run else ""
    _say(command, f"{len(done):,} {would}{_DONE[decision.verdict]}{_total(done)}.")
    if refused:
        raise CommandError(f"{refused:,} {would}refused.")
    return None


def _decision(options: dict[str, Any], *, is_one: bool) -> Decision:
    verdict, actor = options["verdict"], options["actor"]
    if verdict is Verdict.CHECK:
        return Decision(verdict, actor)
    text, provider_operation_id = options.get("output_json"), options.get("provider_operation_id")
    if not is_one and (text, provider_operation_id) != (None, None):
        advice = "--output-json and --provider-operation-id describe one operation. Give one ID."
        raise CommandError(advice, returncode=USAGE_ERROR)
    try:
        output = None if text is None else canonical.parse(os.fsencode(text))
    except InvalidInput as error:
        raise CommandError(visible(f"--output-json: {error}")) from error
    statement = Statement(
        actor,
        options["reason"],
        options["evidence_reference"],
        sender_stopped=options.get("sender_stopped", False),
        probe_optional=options.get("probe_optional", False),
    )
    return Decision(verdict, actor, statement, output, provider_operation_id)


def _decide_one(command: base.Command, decision: Decision, name: str) -> None:
    operation = _recorded(name)
    _warn_of_needs(command, decision, [operation.id])
    [result] = bulk.run(decision, {operation.id: operation.attempt_count})
    if result.refusal:
        raise CommandError(visible(_with_hint(result.refusal, decision)))
    operation = result.operation
    if result.asked:
        _say(command, result.asked)
    _say(command, f"{operation.id} is {operation.status}.")
    if operation.status == EffectStatus.PREPARED:
        _say(command, next_step.next_send(operation, pauses.is_paused(operation.contract_name))[0])


def _warn_of_needs(command: base.Command, decision: Decision, ids: Collection[str]) -> None:
    """Say what later work will lack if these are confirmed with no result."""
    if decision.verdict is not Verdict.CONFIRM or decision.output is not None:
        return
    guards = {each.id: each.guard for each in sql.load(Operation, "id", list(ids))}
    for operation_id, summary in backlog.summaries(guards).items():
        if summary.part_of and summary.part_of.needs:
            warning = (
                f"Later work takes values from the result of {operation_id}. If it is confirmed "
                "without --output-json, what needs them is never sent."
            )
            command.stderr.write(visible(" ".join([warning, *summary.part_of.needs])))


def _recorded(name: str) -> Operation:
    """Resolve `name` to an operation that can be checked or settled."""
    try:
        operation_id = lookup.full_id(name)
    except NotFound as error:
        raise NotFound(f"{error} {empty_ledger_warning()}".strip()) from error
    if operation := Operation.objects.filter(id=operation_id).first():
        return operation
    raise Refused(
        "not_in_doubt",
        f"{operation_id} has not been admitted, so nothing was sent. `ledger events` says why.",
    )


def _named(command: base.Command, names: Sequence[str]) -> tuple[bulk.Selection, int]:
    """Return the named operations, and how many of the names were refused."""
    selection, refused = {}, 0
    for name in dict.fromkeys(names):
        try:
            operation = _recorded(name)
        except CounterfoilError as error:
            _say(command, f"{name} is refused. {error}")
            refused += 1
        else:
            selection[operation.id] = operation.attempt_count
    return selection, refused


def _filtered(action: str | None, cause: str | None, statuses: list[str] | None) -> bulk.Selection:
    for option, value in (("--action", action), ("--cause", cause)):
        if value is not None:
            check_name(value, option)
    found = groups.matching(groups.doubts(seam.now()), action, cause, statuses)
    return {each.id: each.attempt_count for each in found}


def _preview(
    command: base.Command, decision: Decision, selection: bulk.Selection
) -> list[Operation]:
    """Print what each operation would meet. Return those that may be decided."""
    done = []
    stated = bool(decision.statement and decision.statement.sender_stopped)
    for result in bulk.preview(decision.verdict, selection):
        operation, refusal = result.operation, result.refusal
        needs_statement = bool(refusal and refusal.code == "sender_may_be_alive")
        if refusal and not (needs_statement and stated):
            may_be_lifted = needs_statement and bulk.asks_provider(decision.verdict, operation)
            unless = ", unless the provider has a receipt" if may_be_lifted else ""
            why = _with_hint(refusal, decision)
            _say(command, f"{operation.id} would be refused{unless}. {why}")
        else:
            _say(command, f"{operation.id} would be {_DONE[decision.verdict]}.")
            done.append(operation)
    return done


def _run(command: base.Command, decision: Decision, selection: bulk.Selection) -> list[Operation]:
    """Print each result as it comes. Return the operations that were not refused."""
    done = []
    with (
        closing(bulk.run(decision, selection)) as results,
        tqdm(total=len(selection), unit=" operations", leave=False, disable=None) as progress,
    ):
        for result in results:
            operation = result.operation
            if result.refusal:
                line = f"{operation.id} is refused. {_with_hint(result.refusal, decision)}"
            else:
                line = f"{operation.id} is {operation.status}. {result.asked}".strip()
                done.append(operation)
            with tqdm.external_write_mode(file=sys.stdout):
                _say(command, line)
            progress.update()
    return done


def _total(operations: Sequence[Operation]) -> str:
    guards = {each.id: each.guard for each in operations}
    total = backlog.total(guards, backlog.summaries(guards))
    parts = [format_money(amount_minor, currency) for currency, amount_minor in total.amounts]
    if parts and total.without_amount:
        parts.append(f"{total.without_amount:,} with no amount")
    return f": {' and '.join(parts)}" if parts else ""


def _with_hint(refusal: Refused, decision: Decision) -> str:
    if refusal.code == "sender_may_be_alive":
        return f"{refusal} Use --sender-stopped for that."
    if refusal.code == "not_answering" and decision.statement:
        return f"{refusal} Use --probe-optional to decide without it."
    return str(refusal)


def _say(command: base.Command, text: str) -> None:
    command.stdout.write(visible(text))
