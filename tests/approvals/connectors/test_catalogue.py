import re

import pytest
from django.core.management import CommandError, call_command

from approvals.connectors import catalogue
from effects import redaction
from tests.approvals.connectors.samples import KEYED, PROBE, REFUND, TOKEN
from tests.examples import EXAMPLES

FILE = REFUND + PROBE + KEYED
VARIABLES = {"PAY_URL": "https://pay.example.com", "PAY_TOKEN": TOKEN}


@pytest.fixture
def version(define):
    return lambda text=FILE, **changes: define(text, **VARIABLES | changes)["refund"].version


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + FILE.replace("\n", "\r\n"),
        FILE.encode("utf-16"),
        "# A comment\n" + FILE.replace(" = ", "="),
        REFUND + KEYED + PROBE,
        FILE.replace("[402, 422]", '[422, 402]\nmethod = "post"'),
    ],
    ids=["bom-crlf", "utf-16", "spacing", "order", "defaults"],
)
def test_another_spelling_is_the_same_version(version, text):
    assert version(text) == version()


@pytest.mark.parametrize(
    ("old", "new"),
    [("/refunds", "/payouts"), ("minimum = 1", "minimum = 2"), ("402, ", ""), (KEYED, "")],
)
def test_another_definition_is_another_version(version, old, new):
    assert version(FILE.replace(old, new)) != version()


@pytest.mark.parametrize(
    ("url", "first", "second", "same"),
    [
        ("${X}", "https://a.example.com", "https://b.example.com", False),
        ("${X}", "https://a.example.com/live", "https://a.example.com/test", False),
        ("https://${X}", "a.example.com", "b.example.com", False),
        ("https://a.example.com/${X}", "account-1", "account-2", False),
        ("${X}", "https://u:first-word@a.example.com", "https://u:other-word@a.example.com", True),
        ("https://u:${X}@a.example.com", "first-word", "other-word", True),
        ("https://a.example.com/?key=${X}&path=", "first-word", "other-word", True),
    ],
)
def test_an_address_in_a_variable_is_part_of_the_version_and_a_secret_is_not(
    version, url, first, second, same
):
    text = REFUND.replace("${PAY_URL}", url)
    assert (version(text, X=first) == version(text, X=second)) is same


def test_a_secret_is_hidden_when_a_provider_escapes_its_slashes(version):
    version()
    assert redaction.masked(TOKEN.replace("/", "\\/")) == "[secret]"


def test_a_webhooks_token_is_hidden_and_its_host_is_not(version):
    version(PAY_URL="https://hooks.example.com/T0123456789abcdefgh", PAY_TOKEN="Token inner-word")
    seen = "https://hooks.example.com/T0123456789abcdefgh inner-word"
    assert redaction.masked(seen) == "https://hooks.example.com/[secret] [secret]"


@pytest.mark.parametrize(
    ("changes", "lack"),
    [
        (
            {"PAY_TOKEN": ""},
            "send.headers.Authorization: the environment variable PAY_TOKEN is not",
        ),
        ({"PAY_TOKEN": "two\nlines"}, "send.headers.Authorization: PAY_TOKEN must be printable"),
        ({"PAY_URL": "https:/"}, "send.url: its variables do not make an http or https URL"),
    ],
)
def test_a_bad_variable_stops_serving_but_not_loading(version, changes, lack):
    assert version(**changes)
    with pytest.raises(catalogue.DefinitionError, match=f"actions.refund.{lack}"):
        catalogue.prepare()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "rejected_on",
            "reject_on",
            'send: unknown key "reject_on". Did you mean rejected_on',
        ),
        ('url = "${PAY_URL}/refunds"\n', "", "send.url: is required"),
        *(("402", n, f"send.rejected_on: {n} cannot show") for n in ("200", "302", "408", "503")),
        ("402", '"402"', "send.rejected_on.0: must be a whole number"),
        ("title =", "timeout_seconds = 0\ntitle =", "timeout_seconds: must be greater than 0"),
        ('"Refund"', "2026-01-01", "title: is a date"),
        ('${PAY_URL}/refunds"', 'https://{refund_id}/x"', "send.url: has an argument in its host"),
        ('${PAY_URL}/refunds"', '${PAY_URL}{refund_id}"', "send.url: has an argument in its host"),
        ('${PAY_URL}/refunds"', 'ftp://example.com"', "send.url: must start with https://"),
        ('${PAY_URL}/refunds"', 'http://example.com:x"', "send.url: has no valid host"),
        ('/refunds"', '/{refund}"', "send.url: refund is not among"),
        ('/refunds"', '/{details}"', "send.url: details must be required"),
        ("${PAY_TOKEN}", "${PAY TOKEN}", "send.headers.Authorization: has a brace"),
        ("${PAY_TOKEN}", "$PAY_TOKEN", "send.headers.Authorization: needs braces"),
        (
            "rejected_on",
            'body = { id = "{refund_id}" }\nrejected_on',
            "send.body: leaves out {amount_minor}",
        ),
        ("Authorization", "Host", "send.headers.Host: is not a header"),
        ("Idempotency-Key", "Authorization", "idempotency.header: is also in send.headers"),
        ('amount = "amount_minor"', 'amount = "sum"', "money: sum is not among"),
        ('"/refund_id" = "{refund_id}", ', "", "probe.match: must use {key} or the whole"),
        ('business_key = ["refund_id"]', "", "probe.match: must use {key} or the whole"),
        ('"/amount"', "amount", "probe.match: takes JSON pointers"),
        ("minimum", "minimun", 'schema: has the unknown keyword "minimun"'),
        ("minimum = 1", 'minimum = "1"', "schema.properties.amount_minor.minimum: must be of type"),
        ('default = "EUR"', "default = 1", "schema: gives currency a default that it refuses"),
        ('{ type = "object" }', '{ "$ref" = "other.json" }', "schema: has a $ref that is not"),
    ],
)
def test_a_mistake_stops_the_start_with_its_action_and_key(version, old, new, message):
    assert old in FILE
    with pytest.raises(catalogue.DefinitionError) as raised:
        version(FILE.replace(old, new))
    assert f"actions.toml: actions.refund.{message}" in str(raised.value)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[actions.refund", "not valid TOML"),
        (b'title = "\xe9"', "Line 1 is not UTF-8"),
        ("\0", "The file holds a NUL"),
        ("[action.refund]", 'unknown key "action". Did you mean actions?'),
        ("[[actions]]", "actions: must be a table"),
        (REFUND.replace("actions.refund", 'actions."a b"'), "actions.a b: needs another name"),
        (REFUND.replace("actions.refund", "actions.transfer"), "already named transfer"),
        ("[upstreams.files]", "upstreams.files: needs either a command or a url"),
        ('[upstreams.files]\ncommand = "npx x"', "upstreams.files.command: must be a list"),
        ('[upstreams.files]\ncommand = ["x", "{path}"]', "command: cannot take an argument"),
        ('[upstreams."../x"]\ncommand = ["x"]', "upstreams.../x: needs another name"),
    ],
)
def test_a_file_that_cannot_be_understood_says_why(define, gateway, text, message):
    with pytest.raises(catalogue.DefinitionError) as raised:
        define(text)
    assert message in str(raised.value)


@pytest.mark.parametrize(
    "command",
    [
        *("agent list", "agent revoke", "audit verify", "backup copy", "person add", "restore"),
        *("ledger acknowledge", "ledger confirm", "ledger events", "ledger incidents"),
        *("ledger list", "ledger pause check", "ledger --settings shop pause", "ledger resume"),
        *("policy history", "policy show"),
    ],
)
def test_a_command_that_needs_no_action_is_only_warned_of_a_mistake(
    define, monkeypatch, caplog, command
):
    monkeypatch.setattr("sys.argv", ["counterfoil", *command.split()])
    assert "refund" not in define(FILE + "[upstreams.files]", **VARIABLES)
    assert "upstreams.files: needs either" in caplog.text


@pytest.mark.parametrize(
    "command",
    [
        *("ledger check pause", "ledger reject", "ledger authorize-retry", "ledger import"),
        *("agent add", "policy activate", "ledger", "worker", "migrate", "shop.wsgi", ""),
    ],
)
def test_any_other_process_stops_at_a_mistake(define, monkeypatch, command):
    monkeypatch.setattr("sys.argv", ["counterfoil", *command.split()])
    with pytest.raises(catalogue.DefinitionError, match="not valid TOML"):
        define("[actions")


@pytest.mark.django_db
@pytest.mark.parametrize("move", ["check", "reject", "authorize-retry"])
def test_an_operators_shell_that_cannot_probe_settles_nothing(version, move):
    statement = [] if move == "check" else ["--reason=Gone", "--evidence-reference=T-1"]

    def refusal():
        with pytest.raises(CommandError) as raised:
            call_command("ledger", "--settings=tests.settings", move, "x", "--actor=o", *statement)
        return str(raised.value)

    assert version() and "no operation" in refusal()
    # Without a probe, none is skipped.
    assert version(REFUND, PAY_TOKEN="") and "no operation" in refusal()
    assert version(PAY_TOKEN="") and re.search("PAY_TOKEN is not set.* no probe", refusal())


def test_a_file_left_in_the_working_folder_is_pointed_out(define, settings, monkeypatch, tmp_path):
    define(FILE, **VARIABLES)
    monkeypatch.chdir(tmp_path)
    settings.COUNTERFOIL_HOME = home = tmp_path / ".counterfoil"
    assert catalogue.prepare() == [f"./actions.toml is not read. Move it to {home}/actions.toml."]


def test_the_guides_files_load(define):
    guide = (EXAMPLES.parent / "actions.md").read_text()
    *files, _policy = re.findall(r"```toml\n(.*?)```", guide, re.DOTALL)
    loaded = define("".join(files))
    settling = {name for name, action in loaded.items() if action.settles_itself}
    assert settling >= {"refund", "payout", "cancel_order"}
    assert {"mail", "pay", "supplier"} <= loaded.keys() - settling
    assert [upstream.name for upstream in catalogue.loaded.upstreams] == ["files", "tickets"]
