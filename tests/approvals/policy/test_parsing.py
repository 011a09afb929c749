import pytest

from approvals.policy import parsing
from approvals.policy.parsing import PolicyError
from tests.approvals.policy.writing import ACTIONS, CAP, policy, toml

CLEAN = toml('currency = "EUR"; up_to_minor = 500; then = "allow"') + "# Größe\n"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN + "\n\n",
    ],
)
def test_a_file_is_stored_the_same_whichever_editor_saved_it(saved):
    assert parsing.normalise(saved) == CLEAN


def test_capitals_do_not_matter_in_a_currency_or_a_verdict():
    assert policy('currency = "eur"; then = "Allow"') == policy('currency = "EUR"; then = "allow"')


@pytest.mark.parametrize(
    ("saved", "words"),
    [
        (CLEAN.encode("cp1252"), "Line 6 is not UTF-8"),
        (CLEAN.encode("utf-16-le"), "UTF-8"),
        ("#" + "é" * (parsing.MAX_POLICY_BYTES // 2), "longer than 262,144 bytes"),
    ],
    ids=["Windows-1252", "UTF-16 with no BOM", "too long"],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(saved, words):
    with pytest.raises(PolicyError, match=words):
        parsing.normalise(saved)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ('then = "ask"; qourum = 2', 'Rule 1 ("r1"): unknown key "qourum". Did you mean quorum?'),
        ('then = "ask"; action = "transfre"', 'unknown action "transfre". Did you mean transfer?'),
        ('then = "ask"; action = []', "action: must be a name in quotes"),
        ('then = "deny"; arguments = { paye = "A" }', 'unknown argument "paye"'),
        ('then = "deny"; arguments = { payee = 1.5 }', "arguments.payee: must be text"),
        (f'then = "deny"; arguments = {{ payee = 0x{"f" * 4000} }}', "arguments.payee: must be"),
        ('action = "note"', "then: is required"),
        ('then = "approve"', 'then: unknown value "approve"'),
        ('then = "allow"; quorum = 2', 'quorum has no effect unless then = "ask"'),
        ('then = "ask"; quorum = true', "quorum: must be a whole number"),
        ('then = "ask"; quorum = 0', 'Rule 1 ("r1"): quorum: must be greater than or equal to 1.'),
        ('then = "ask"; quorum = 101', "quorum: must be less than or equal to 100."),
        ('then = "ask"; group = " "', "group: must be text in quotes, and not empty."),
        ('then = "ask"; actions = "note"', 'unknown key "actions". Did you mean action?'),
        ('then = "ask"; arguments = "A"', "arguments: must be a table. Write it as {"),
        ('then = "ask"; passkey = "yes"', "passkey: must be true or false"),
        ('then = "ask"; hold_seconds = 86_400', "hold_seconds must be less than expires_seconds"),
        ('then = "allow"; up_to_minor = 5', "up_to_minor needs a currency"),
        ('then = "allow"; currency = "EURO"', '"EURO" is not an ISO 4217'),
        ('then = "allow"; currency = "EUR"; up_to_minor = 50.00', "It counts minor units"),
        ("up_to_minor = 5,000", "up_to_minor = 5,000 (write numbers as"),
        ("then = “allow”", "line 3, column 8). The line reads: then = “allow” (use straight"),
        ('then\u00a0= "allow"', "then\\u00A0="),
    ],
    ids=lambda value: value[:40],
)
def test_a_mistake_is_named_with_its_rule_or_line(keys, words):
    with pytest.raises(PolicyError) as refusal:
        policy(keys)
    assert words in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[rule]\nname = "a"', "in double brackets"),
        ("[[rules]]", "Did you mean rule"),
        (toml('then = "ask"') * 2, "an earlier rule has the same name"),
        (toml(caps=[f'{CAP}; then = "allow"']), 'then: unknown value "allow"'),
        (toml(caps=[f'{CAP}; then = "ask"; action = "note"']), "note has no amount"),
        (
            toml(caps=[f'{CAP}; then = "ask"; action = "order"']).replace("agent", "payee"),
            "no payee",
        ),
    ],
)
def test_a_mistake_in_the_whole_or_in_a_cap_is_named(text, words):
    with pytest.raises(PolicyError, match=words):
        parsing.parse(text, ACTIONS)
