import json
from io import StringIO

import pytest
from django.core.management import call_command

from effects.errors import NotFound
from effects.management import base


class Command(base.Command):
    def add_arguments(self, parser):
        listing = self.add_subcommand(parser, "list", self.list, "List.", needs="reads", json=True)
        listing.add_argument("names", nargs="*")
        self.add_subcommand(parser, "remove", self.remove, "Remove.").add_argument("name")

    def list(self, *, names, json, **options):
        rows = [{"name": name, "held_by": None} for name in names]
        self.write_listing(rows, json=json, empty="Nothing yet.")

    def remove(self, *, name, **options):
        raise NotFound(f"There is no {name}.")


def output(*arguments):
    stdout = StringIO()
    call_command(Command(), *arguments, stdout=stdout)
    return stdout.getvalue()


def test_a_table_is_aligned_and_its_text_cannot_steer_the_terminal():
    assert output("list", "金属", "a\x1b[2J\n").splitlines() == [
        "NAME              HELD BY",
        "金属              -",
        r"a\u001B[2J\u000A  -",
    ]


def test_json_keeps_the_text_exact_and_inert():
    printed = output("list", "--json", "a\u202eb")

    assert printed.isascii()
    assert json.loads(printed) == [{"name": "a\u202eb", "held_by": None}]


def test_an_empty_listing_says_so_to_people_and_is_still_json_for_programs():
    assert [output("list"), output("list", "--json")] == ["Nothing yet.\n", "[]\n"]


def test_each_subcommand_says_what_it_needs():
    command = Command()
    parse = command.create_parser("counterfoil", "things").parse_args

    assert command.needs(vars(parse(["list"]))) == "reads"
    assert command.needs(vars(parse(["remove", "it"]))) == "writes"


def test_a_refusal_is_one_line_and_exit_status_one(capsys):
    with pytest.raises(SystemExit, match="1"):
        Command().run_from_argv(["counterfoil", "things", "remove", "a\nb"])

    assert capsys.readouterr() == ("", "CommandError: There is no a\\u000Ab.\n")
