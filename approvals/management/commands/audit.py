import re
import sys
import tempfile
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import webencodings
from django.core.management.base import CommandError
from tqdm import tqdm

from approvals import signing_key
from approvals.audit import bundles, checkpoints, verification
from approvals.audit.checkpoint_checks import SavedCheckpoint
from approvals.audit.report import Report
from approvals.audit.scopes import Scope
from approvals.management.typed import day
from approvals.models import Plan
from approvals.plans import Role
from effects import interface
from effects.errors import InvalidInput, NotFound
from effects.management import base
from effects.text import visible

T = TypeVar("T")

MAX_CHECKPOINT_BYTES = 128 * 1024


class Command(base.Command):
    help = "Sign, export and verify the history."
    needs_actions = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        verify = self.add_subcommand(
            parser, "verify", self.verify, "Check a bundle, or else the database.", json=True
        )
        verify.add_argument("bundle", nargs="?", type=Path, metavar="BUNDLE")
        verify.add_argument(
            "--key",
            action="append",
            default=[],
            help="A public key to trust, as `audit key` printed it, or a file that holds one.",
        )
        verify.add_argument(
            "--checkpoint",
            action="append",
            default=[],
            type=Path,
            metavar="FILE",
            help="A checkpoint that was kept elsewhere.",
        )
        verify.add_argument(
            "--max-line-mb",
            type=_megabytes,
            default=bundles.MAX_LINE_MEGABYTES,
            metavar="N",
            help="The longest line of a bundle to read into memory. Default: %(default)s.",
        )
        export = self.add_subcommand(
            parser, "export", self.export, "Write a signed bundle.", needs="reads"
        )
        export.add_argument("--output", required=True, metavar="FILE", help="Or - to print it.")
        export.add_argument("--operation", metavar="ID", help="Only this operation or sequence.")
        for name, side in (("--since", "first"), ("--until", "last")):
            words = f"Only operations begun in a period, of which this is the {side} day, in UTC."
            export.add_argument(name, type=day, metavar="YYYY-MM-DD", help=words)
        self.add_subcommand(
            parser, "checkpoint", self.checkpoint, "Sign what is new, and print the result to keep."
        )
        self.add_subcommand(parser, "key", self.key, "Print the public key.", needs="reads")

    def needs(self, options: Mapping[str, Any]) -> base.Need:
        if options["subcommand"] == "verify":
            return "nothing" if options["bundle"] else "reads"
        return super().needs(options)

    def key(self, **options: Any) -> None:
        self.stdout.write(signing_key.public_key())

    def checkpoint(self, **options: Any) -> None:
        made = checkpoints.make()
        if (latest := made[-1] if made else checkpoints.latest()) is None:
            raise NotFound("There is no history to sign yet.")
        remark = f"Signed checkpoint {latest.number}." if made else "Nothing is new."
        self.stderr.write(remark, style_func=str)
        self.write_json(latest.signed)

    def export(self, *, output: str, operation: str | None, **options: Any) -> None:
        full_id = None if operation is None else _operation_named(operation)
        scope = Scope(full_id, options["since"], options["until"])
        lines = _progress(bundles.export(scope))
        if output == "-":
            for line in lines:
                self.stdout.write(line)
            return
        try:
            _write_bundle(Path(output), lines)
        except OSError as error:
            raise InvalidInput(f"Cannot write {output}: {error.strerror}.") from error
        self.stdout.write(f"Wrote {visible(output)}, signed by the key {signing_key.public_key()}.")

    def verify(
        self,
        *,
        bundle: Path | None,
        key: list[str],
        checkpoint: list[Path],
        max_line_mb: int,
        json: bool,
        **options: Any,
    ) -> None:
        try:
            trusted, saved = [_key(each) for each in key], [_saved(each) for each in checkpoint]
            if bundle is None:
                report = verification.of_database(trusted=trusted, saved=saved, progress=_progress)
            else:
                with bundle.open("rb") as file:
                    report = verification.of_bundle(
                        file,
                        trusted=trusted,
                        saved=saved,
                        progress=_progress,
                        max_line_megabytes=max_line_mb,
                    )
        except OSError as error:
            raise InvalidInput(f"Cannot read {error.filename}: {error.strerror}.") from error
        if json:
            self.write_json(_as_json(report))
        else:
            self._write_report(report)
        if report.problems:
            raise CommandError(visible(f"Not verified. {report.problems[0]}"))

    def _write_report(self, report: Report) -> None:
        verdict = "NOT VERIFIED" if report.problems else "Verified"
        self.stdout.write(visible(f"{verdict}: {report.subject}."))
        sections = {
            "Wrong": [str(each) for each in report.problems],
            "Proved": report.proved,
            "Not proved": report.not_proved,
        }
        for title, lines in sections.items():
            if lines:
                self.stdout.write("\n".join([f"\n{title}:", *(f"- {visible(x)}" for x in lines)]))


def _operation_named(name: str) -> str:
    """Find an operation, or else the first step of a sequence, which brings the rest with it."""
    try:
        return interface.full_id(name)
    except NotFound:
        firsts = Plan.objects.filter(sequence__isnull=False, position=0, role=Role.STEP)
        for key, step in firsts.values_list("sequence", "step").iterator():
            if name in (key, key.partition("/")[2]):
                return interface.full_id(f"{name}@{step}")
        raise


def _as_json(report: Report) -> dict[str, object]:
    return {
        "verified": not report.problems,
        "scope": report.scope,
        "exported_at": report.exported_at,
        "keys": sorted(report.signers),
        "keys_trusted": report.trusted,
        "problems": [{"record": each.record, "what": each.what} for each in report.problems],
        "sign_offs": [] if report.problems else report.sign_offs,
        "proved": report.proved,
        "not_proved": report.not_proved,
    }


def _progress(records: Iterable[T]) -> Iterable[T]:
    return tqdm(iter(records), unit=" records", leave=False, disable=not sys.stderr.isatty())


def _write_bundle(path: Path, lines: Iterable[str]) -> None:
    """Write the file atomically, for its owner only. Overwrite nothing but another bundle."""
    if path.exists():
        start = b"?"
        if path.is_file():
            with path.open("rb") as old:
                start = old.read(200)
        if start and bundles.FORMAT.encode() not in start:
            raise InvalidInput(f"{path} exists and is not a bundle, so it is left alone.")
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".export-") as folder:
        draft = Path(folder) / "bundle"
        draft.touch(mode=0o600)
        with draft.open("w", encoding="ascii") as file:
            file.writelines(lines)
        draft.replace(path)


def _megabytes(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,8}", text):
        raise ArgumentTypeError("must be a whole number above 0")
    return int(text)


def _key(given: str) -> str:
    text = given.strip()
    if not re.fullmatch(r"[0-9a-fA-F]{64}", text) and Path(given).is_file():
        text = _small_file(Path(given)).strip()
    if not re.fullmatch(r"[0-9a-fA-F]{64}", text):
        raise InvalidInput("must be 64 hex digits, or a file that holds them", "--key")
    return text.lower()


def _saved(path: Path) -> SavedCheckpoint:
    try:
        return SavedCheckpoint.read(_small_file(path))
    except InvalidInput as error:
        raise InvalidInput(error.message, str(path)) from None


def _small_file(path: Path) -> str:
    with path.open("rb") as file:
        return str(webencodings.decode(file.read(MAX_CHECKPOINT_BYTES), "utf-8")[0])
