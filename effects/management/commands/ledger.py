import json as jsonlib
import os
from argparse import ArgumentParser
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError
from django.db import connection

from effects import canonical, events, seam
from effects.contracts import UNCERTAIN, EffectStatus, check_name
from effects.desk import (
    backlog,
    importing,
    lookup,
    narration,
    next_step,
    resolving,
    sending,
    unsent,
)
from effects.errors import InvalidInput, NotFound, Refused
from effects.ledger import incidents, pauses
from effects.ledger.resolutions import Statement
from effects.management import base, script_ledger
from effects.models import Incident, Operation, Pause
from effects.text import visible

ID_HELP = "AGENT/ID, or a bare ID where it is unique."
OPERATION_FIELDS = [
    "contract_name",
    "contract_version",
    "provider_key",
    "provider_operation_id",
    "reason",
    "error",
    "created_at",
    "updated_at",
    "uncertain_since",
]


class Command(base.Command):
    help = "Inspect operations, settle those in doubt, pause sending, import a ledger."

    def needs(self, options: Mapping[str, Any]) -> base.Need:
        return "nothing" if script_ledger.is_in_use() else super().needs(options)

    def add_arguments(self, parser: ArgumentParser) -> None:
        def reader(name: str, handler: Callable[..., None], help: str) -> ArgumentParser:
            return self.add_subcommand(
                parser, name, handler, help, needs="reads", needs_actions=False, json=True
            )

        def writer(
            name: str, handler: Callable[..., None], help: str, **more: Any
        ) -> ArgumentParser:
            subparser = self.add_subcommand(parser, name, handler, help, **more)
            subparser.add_argument("--actor", default=base.terminal_user(), help="Default: you.")
            return subparser

        def resolver(
            name: str, handler: Callable[..., None], help: str, **more: Any
        ) -> ArgumentParser:
            subparser = self.add_subcommand(parser, name, handler, help, **more)
            subparser.add_argument("name", metavar="ID", help=ID_HELP)
            subparser.add_argument("--actor", required=True, help="Who decides.")
            subparser.add_argument("--reason", required=True, help="What you saw.")
            subparser.add_argument("--evidence-reference", required=True, help="Where to check it.")
            return subparser

        listing = reader("list", self.list_operations, "List operations, oldest first.")
        statuses = [each.value for each in EffectStatus]
        listing.add_argument("--status", action="append", choices=statuses, help="May be repeated.")
        listing.add_argument("--in-doubt", action="store_true", help="Only what the desk shows.")
        history = reader("events", self.list_events, "Tell one operation's history.")
        history.add_argument("name", metavar="ID", help=ID_HELP)
        check = writer("check", self.check_now, "Probe the provider about one operation now.")
        check.add_argument("name", metavar="ID", help=ID_HELP)

        confirm = resolver(
            "confirm", self.confirm, "Record that it was applied.", needs_actions=False
        )
        confirm.add_argument("--output-json", help="The result that its caller will get.")
        confirm.add_argument("--provider-operation-id", help="The provider's ID for it.")
        for subparser in (
            resolver("reject", self.reject, "Record that it was not applied."),
            resolver("authorize-retry", self.retry, "Record that it was not applied, and resend."),
        ):
            stopped_help = "State that every earlier sender has stopped."
            subparser.add_argument("--sender-stopped", action="store_true", help=stopped_help)

        pause = writer("pause", self.pause, "Stop sending. Probes go on.", needs_actions=False)
        pause.add_argument("--reason", default="", help="Shown on the desk.")
        resume = writer("resume", self.resume, "Lift one pause.", needs_actions=False)
        for subparser in (pause, resume):
            subparser.add_argument("action", nargs="?", help="Default: every action.")

        incident_list = reader("incidents", self.list_incidents, "List the open incidents.")
        incident_list.add_argument("--all", action="store_true", help="Acknowledged ones too.")
        acknowledge = writer(
            "acknowledge", self.acknowledge, "Take an incident off the desk.", needs_actions=False
        )
        acknowledge.add_argument("incident", type=int, help="Its number in `ledger incidents`.")
        acknowledge.add_argument("--note", default="", help="What was done about it.")

        adopt = writer("import", self.import_file, "Import a production-agent-systems ledger.")
        adopt.add_argument("file", type=Path)
        adopt.add_argument("--skip", action="append", metavar="ID", help="Leave this one out.")

    def list_operations(
        self, *, status: list[str] | None, in_doubt: bool, json: bool, **options: Any
    ) -> None:
        everything = Operation.objects.order_by("created_at", "id")
        found = backlog.in_doubt(seam.now()) if in_doubt else everything
        if status:
            found = found.filter(status__in=status)
        rows = (
            {
                "operation_id": each.id,
                "status": each.status,
                "knowledge": each.knowledge,
                "attempts": each.attempt_count,
                **{name: getattr(each, name) for name in OPERATION_FIELDS},
            }
            for each in found.defer("arguments", "output", "evidence")
        )
        columns = ["operation_id", "contract_name", "status", "attempts", "reason", "created_at"]
        empty = _empty_ledger_warning() or "No operation matches."
        self.write_listing(rows, json=json, empty=empty, columns=columns)
        for pause in pauses.pauses_in_force():
            self.stderr.write(visible(f"Sending is paused for {pause}, by {pause.actor}."))

    def list_events(self, *, name: str, json: bool, **options: Any) -> None:
        rows = []
        for event in events.history(events.stream_of(lookup.full_id(name))):
            line = narration.narrate(event)
            narrated = {"what_happened": f"{line.sentence} {line.detail}".strip()}
            record = jsonlib.loads(event.body) | {"digest": event.digest}
            rows.append(record | narrated | ({} if json else {"at": event.at}))
        columns = ["sequence", "at", "type", "what_happened"]
        self.write_listing(rows, json=json, empty="", columns=columns)

    def check_now(self, *, name: str, actor: str, **options: Any) -> None:
        self._ask(name, lambda operation_id: resolving.check(operation_id, actor=actor))

    def confirm(self, *, name: str, output_json: str | None, **options: Any) -> None:
        try:
            output = None if output_json is None else canonical.parse(os.fsencode(output_json))
        except InvalidInput as error:
            raise CommandError(visible(f"--output-json: {error}")) from error
        operation = resolving.confirm(
            _recorded(name),
            _statement(options),
            output=output,
            provider_operation_id=options["provider_operation_id"],
        )
        self._say(f"{operation.id} is confirmed.")

    def reject(self, *, name: str, **options: Any) -> None:
        self._ask(name, lambda operation_id: resolving.reject(operation_id, _statement(options)))

    def retry(self, *, name: str, **options: Any) -> None:
        statement = _statement(options)
        self._ask(name, lambda operation_id: resolving.authorize_retry(operation_id, statement))

    def pause(self, *, action: str | None, actor: str, reason: str, **options: Any) -> None:
        name = _contract_name(action)
        self._say(narration.paused(name, pauses.pause(name, actor=actor, reason=reason)))
        if waiting := narration.waiting(unsent.behind_pauses(pauses.named(name))):
            self._say(waiting)
        if doubt := _empty_ledger_warning():
            self._say(doubt)

    def resume(self, *, action: str | None, actor: str, **options: Any) -> None:
        said, _ = sending.resume(_contract_name(action), actor=actor)
        self._say(said)
        if doubt := _empty_ledger_warning():
            self._say(doubt)

    def list_incidents(self, *, json: bool, **options: Any) -> None:
        found = Incident.objects.order_by("id") if options["all"] else backlog.open_incidents()
        columns = ["id", "operation_id", "kind", "raised_at", "acknowledged_by", "detail"]
        self.write_listing(found.values(), json=json, empty="No incidents.", columns=columns)

    def acknowledge(self, *, incident: int, actor: str, note: str, **options: Any) -> None:
        done = incidents.acknowledge(incident, actor=actor, note=note)
        self._say(f"Incident {done.id} on {done.operation_id} is acknowledged.")

    def import_file(
        self, *, file: Path, actor: str, skip: list[str] | None, **options: Any
    ) -> None:
        try:
            done = importing.import_ledger(file, actor=actor, skip=skip or ())
        except Refused as refusal:
            raise _with_hint(refusal, "conflict", "--skip ID") from refusal
        counts = ", ".join(f"{count:,} {status}" for status, count in sorted(done.statuses.items()))
        self._say(f"Imported {done.statuses.total():,}: {counts}." if counts else "Nothing new.")
        if done.already_here:
            self._say(f"Imported before, and left as they are: {done.already_here:,}.")
        if not UNCERTAIN.isdisjoint(done.statuses):
            self._say("Some are in doubt. `ledger list --in-doubt` and the desk show them.")

    def _ask(self, name: str, resolve: Callable[[str], Operation]) -> None:
        """Run an action that asks the provider first, and print both its answers and the result."""
        for check in base.before_probing:
            check()
        operation_id = _recorded(name)
        seen = events.history(events.stream_of(operation_id)).count()
        try:
            operation = resolve(operation_id)
        except Refused as refusal:
            raise _with_hint(refusal, "sender_may_be_alive", "--sender-stopped") from refusal
        if asked := resolving.what_was_asked(operation, after=seen):
            self._say(asked)
        self._say(f"{operation.id} is {operation.status}.")
        if operation.status == EffectStatus.PREPARED:
            self._say(next_step.next_send(operation, pauses.is_paused(operation.contract_name))[0])

    def _say(self, text: str) -> None:
        self.stdout.write(visible(text))


def _empty_ledger_warning() -> str:
    """Warn if the ledger is empty: run from the wrong folder, a command starts a new one."""
    if Operation.objects.exists():
        return ""
    database = visible(str(connection.settings_dict["NAME"]))
    return f"There are no operations yet. Check that this is the right ledger: {database}"


def _recorded(name: str) -> str:
    """Resolve `name` to the ID of an operation that can be checked or settled."""
    try:
        operation_id = lookup.full_id(name)
    except NotFound as error:
        raise NotFound(f"{error} {_empty_ledger_warning()}".strip()) from error
    if not Operation.objects.filter(id=operation_id).exists():
        raise Refused(
            "not_in_doubt",
            f"{operation_id} has not been admitted, so nothing was sent. `ledger events` says why.",
        )
    return operation_id


def _statement(options: dict[str, Any]) -> Statement:
    stopped = options.get("sender_stopped", False)
    return Statement(options["actor"], options["reason"], options["evidence_reference"], stopped)


def _contract_name(action: str | None) -> str:
    # An unset shell variable must not resume everything.
    return Pause.EVERYTHING if action is None else check_name(action, "action")


def _with_hint(refusal: Refused, code: str, option: str) -> CommandError:
    hint = f" Use {option} for that." if refusal.code == code else ""
    return CommandError(visible(f"{refusal}{hint}"))
