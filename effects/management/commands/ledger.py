import json as jsonlib
from argparse import ArgumentParser
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError

from effects import events, seam
from effects.contracts import UNCERTAIN, EffectStatus, check_name
from effects.desk import (
    backlog,
    groups,
    importing,
    lookup,
    narration,
    sending,
    unsent,
)
from effects.errors import Refused
from effects.ledger import incidents, pauses
from effects.ledger.resolutions import Verdict
from effects.management import base, deciding, script_ledger
from effects.models import Incident, Operation, Pause
from effects.text import visible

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
        if not script_ledger.is_in_use():
            return super().needs(options)
        script_ledger.leave_as_found()
        return "nothing"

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

        decide = partial(deciding.decide, self)

        def resolver(name: str, verdict: Verdict, help: str, **more: Any) -> ArgumentParser:
            subparser = self.add_subcommand(parser, name, decide, help, **more)
            deciding.add_selection(subparser, verdict)
            subparser.add_argument("--actor", required=True, help="Who decides.")
            subparser.add_argument("--reason", required=True, help="What you saw.")
            subparser.add_argument("--evidence-reference", required=True, help="Where to check it.")
            return subparser

        listing = reader("list", self.list_operations, "List operations, oldest first.")
        statuses = [each.value for each in EffectStatus]
        listing.add_argument("--status", action="append", choices=statuses, help="May be repeated.")
        listing.add_argument("--in-doubt", action="store_true", help="Only what the desk shows.")
        deciding.add_group_filters(listing)
        history = reader("events", self.list_events, "Tell one operation's history.")
        history.add_argument("name", metavar="ID", help=deciding.ID_HELP)
        check = writer("check", decide, "Probe the provider now.")
        deciding.add_selection(check, Verdict.CHECK)

        confirm = resolver(
            "confirm", Verdict.CONFIRM, "Record that it was applied.", needs_actions=False
        )
        confirm.add_argument("--output-json", help="The result that its caller will get.")
        confirm.add_argument("--provider-operation-id", help="The provider's ID for it.")
        for subparser in (
            resolver("reject", Verdict.REJECT, "Record that it was not applied."),
            resolver("authorize-retry", Verdict.RETRY, "Record it as not applied, and resend."),
        ):
            stopped_help = "State that every earlier sender has stopped."
            subparser.add_argument("--sender-stopped", action="store_true", help=stopped_help)
            optional_help = "Decide even if the provider is busy or has stopped answering."
            subparser.add_argument("--probe-optional", action="store_true", help=optional_help)

        pause = writer("pause", self.pause, "Stop sending. Probes go on.", needs_actions=False)
        pause.add_argument("--reason", default="", help="Shown on the desk.")
        resume = writer("resume", self.resume, "Lift a pause, or end a rest.", needs_actions=False)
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
        now, action, cause = seam.now(), options["action"], options["cause"]
        causes = {each.id: each.cause for each in groups.doubts(now)}
        everything = Operation.objects.order_by("created_at", "id")
        found = backlog.in_doubt(now) if in_doubt or cause is not None else everything
        if action is not None:
            found = found.filter(contract_name=check_name(action, "--action"))
        if status:
            found = found.filter(status__in=status)
        rows = (
            {
                "operation_id": each.id,
                "status": each.status,
                "knowledge": each.knowledge,
                "attempts": each.attempt_count,
                **{name: getattr(each, name) for name in OPERATION_FIELDS},
                "cause": causes.get(each.id),
            }
            for each in found.defer("arguments", "output", "evidence")
            if cause in (None, causes.get(each.id))
        )
        columns = ["operation_id", "contract_name", "status", "attempts", "reason", "created_at"]
        columns += ["cause"] if causes else []
        empty = deciding.empty_ledger_warning() or "No operation matches."
        self.write_listing(rows, json=json, empty=empty, columns=columns)
        for pause in pauses.pauses_in_force():
            self.stderr.write(visible(f"Sending is paused for {pause}, by {pause.actor}."))
        for line in sending.rests_in_words():
            self.stderr.write(visible(line))

    def list_events(self, *, name: str, json: bool, **options: Any) -> None:
        rows = []
        for event in events.history(events.stream_of(lookup.full_id(name))):
            narrated = {"what_happened": narration.narrate(event).text}
            record = jsonlib.loads(event.body) | {"digest": event.digest}
            rows.append(record | narrated | ({} if json else {"at": event.at}))
        columns = ["sequence", "at", "type", "what_happened"]
        self.write_listing(rows, json=json, empty="", columns=columns)

    def pause(self, *, action: str | None, actor: str, reason: str, **options: Any) -> None:
        name = _contract_name(action)
        self._say(narration.paused(name, pauses.pause(name, actor=actor, reason=reason)))
        if waiting := narration.waiting(unsent.behind_pauses(pauses.named(name))):
            self._say(waiting)
        if doubt := deciding.empty_ledger_warning():
            self._say(doubt)

    def resume(self, *, action: str | None, actor: str, **options: Any) -> None:
        name = _contract_name(action)
        said, _ = sending.resume(name, actor=actor)
        self._say(said)
        for destination in sending.destinations_of(name):
            if said := sending.end_rest(destination, actor=actor):
                self._say(said)
        for line in sending.rests_in_words():
            self._say(line)
        if doubt := deciding.empty_ledger_warning():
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
            hint = " Use --skip ID for that." if refusal.code == "conflict" else ""
            raise CommandError(visible(f"{refusal}{hint}")) from refusal
        counts = ", ".join(f"{count:,} {status}" for status, count in sorted(done.statuses.items()))
        self._say(f"Imported {done.statuses.total():,}: {counts}." if counts else "Nothing new.")
        if done.already_here:
            self._say(f"Imported before, and left as they are: {done.already_here:,}.")
        if not UNCERTAIN.isdisjoint(done.statuses):
            self._say("Some are in doubt. `ledger list --in-doubt` and the desk show them.")

    def _say(self, text: str) -> None:
        self.stdout.write(visible(text))


def _contract_name(action: str | None) -> str:
    # An unset shell variable must not resume everything.
    return Pause.EVERYTHING if action is None else check_name(action, "action")
