import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser

from effects.management import base
from effects.text import visible
from erp_mock.demo.scenarios import catalogue, runner


class Command(base.Command):
    help = "Run scenarios of faults and races, each on fresh temporary databases."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("names", nargs="*", metavar="NAME", help="Such as lost-response.")
        parser.add_argument("--all", action="store_true", help="Run every scenario.")
        parser.add_argument("--list", action="store_true", help="Name every scenario.")
        parser.add_argument("--json", action="store_true", help="Print JSON.")
        parser.add_argument(
            "--output", type=Path, metavar="FILE", help="Also write the JSON to this file."
        )

    def needs(self, options: Mapping[str, Any]) -> base.Need:
        return "nothing"

    def handle(self, *args: Any, **options: Any) -> None:
        if [bool(options["names"]), options["all"], options["list"]].count(True) != 1:
            raise CommandError("Give names, or --all, or --list. Try: demo lost-response")
        scenarios = catalogue.select(options["names"]) or catalogue.SCENARIOS
        output = options["output"] and Path(options["output"])
        if output and (output.is_dir() or not os.access(output.parent, os.W_OK)):
            raise CommandError(f"Cannot write a file at {visible(str(output))}.")

        if options["list"]:
            rows = [{"scenario": s.name, "effects": s.effects, "title": s.title} for s in scenarios]
            self.write_listing(rows, json=options["json"], empty="")
            _save(rows, output)
            return

        reports = []
        for report in runner.run(scenarios):
            reports.append(report)
            if not options["json"]:
                self.stdout.write(_format_report(report))
                self.stdout.flush()
        failed = [report["scenario"] for report in reports if not report["passed"]]
        if options["json"]:
            self.write_json(reports)
        else:
            self.stdout.write(f"{len(reports) - len(failed)} of {len(reports)} passed.")
        _save(reports, output)
        if failed:
            raise CommandError(f"The expected result was missed in {', '.join(failed)}.")


def _format_report(report: runner.Report) -> str:
    width = max(len(line["what"]) for line in report["story"])
    lines = [f"{report['scenario']}  {report['title']}"]
    for line in report["story"]:
        missed = "" if line["expected"] is None else f"  <- EXPECTED {line['expected']}"
        text = f"  {line['who']:<10} {line['what']:<{width}}  {line['seen']}{missed}"
        lines.append(visible(text.rstrip()))
    return "\n".join([*lines, "  passed" if report["passed"] else "  FAILED", "\n"])


def _save(value: object, path: Path | None) -> None:
    if path is None:
        return
    try:
        path.write_text(json.dumps(value, indent=2) + "\n", encoding="utf-8")
    except OSError as error:
        raise CommandError(f"Cannot write {visible(str(path))}: {error.strerror}.") from error
