import io
import json
import random
from copy import deepcopy
from datetime import timedelta

import pytest

from approvals import signing_key
from approvals.administration import agents
from approvals.audit import bundles, checkpoints, rebuild, verification
from approvals.audit.report import Discrepancy
from effects import seam
from effects.errors import InvalidInput
from tests.approvals.audit.scenes import (
    export,
    keep,
    problems,
    records_of,
    signed_again,
    verify_bundle,
)

pytestmark = pytest.mark.django_db(transaction=True)

LARGE, RESENT = "operation:bot/large", "operation:bot/resent"


def stream(records, name):
    return next(each for each in records if each.get("name") == name)


def fails(content):
    try:
        report = verify_bundle(content)
    except InvalidInput:
        return True
    return bool(report.problems) and not report.proved


def test_a_bundle_is_verified_without_the_database(history, django_assert_num_queries):
    content, key = export(), signing_key.public_key()
    with django_assert_num_queries(0):
        report = verify_bundle(content, trusted=[key], saved=[history.kept])
    assert problems(report) == []
    assert report.proved[0] == f"The bundle is whole, as it was signed by the trusted key {key}."


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.rstrip().encode(),
        lambda text: f"{text}\n\n".encode(),
    ],
)
def test_a_bundle_reads_the_same_however_it_was_saved(history, save):
    content = export()
    assert verify_bundle(save(content.decode())) == verify_bundle(content)


def test_lines_keep_their_numbers_when_a_line_end_is_split_between_two_reads(history):
    class Trickle(io.BytesIO):
        def read(self, size):
            return super().read(1)

    lines = export().decode().splitlines()
    report = verification.of_bundle(Trickle("\r\n".join(lines[:3]).encode("utf-16")))
    assert report.problems[0].record == "line 3"


def test_little_is_read_of_a_large_file_that_is_no_bundle():
    file = io.BytesIO(b"x" * 100 * bundles.MAX_HEADER_CHARACTERS)
    with pytest.raises(InvalidInput, match="not a bundle"):
        verification.of_bundle(file)
    assert file.tell() <= 2 * bundles.MAX_HEADER_CHARACTERS


@pytest.mark.parametrize("lines_before", [1, 3, None])
def test_an_endless_line_is_refused_wherever_it_begins(history, lines_before):
    class Endless(io.BytesIO):
        given = 0

        def read(self, size):
            self.given += size
            assert self.given < (bundles.MAX_LINE_MEGABYTES + 1) * 1024 * 1024
            return super().read(size) or b"x" * size

    lines = export().splitlines(keepends=True)[:lines_before]
    with pytest.raises(InvalidInput, match=f"Line {len(lines) + 1} is longer than 64 MB"):
        verification.of_bundle(Endless(b"".join(lines)))


def test_a_bundle_by_another_key_passes_only_if_no_key_is_trusted_and_then_says_so(
    history, settings
):
    ours, records = signing_key.public_key(), records_of(export())
    settings.COUNTERFOIL_AUDIT_KEY = "07" * 32
    records[0]["key"] = signing_key.public_key()
    forged = signed_again(records)

    assert verify_bundle(forged, trusted=[]).not_proved[0].startswith("Who signed. No trusted key")
    for trust in ({"trusted": [ours]}, {"trusted": [], "saved": [history.kept]}):
        assert "which is not a trusted one" in problems(verify_bundle(forged, **trust))[0]


def test_every_line_is_missed_if_it_is_removed_repeated_moved_or_cut_off(history):
    lines = export().splitlines(keepends=True)
    for index in range(1, len(lines)):
        before, line, after = lines[:index], lines[index], lines[index + 1 :]
        damaged = [[*before, *after], [*before, line, line, *after], before]
        if after:
            damaged.append([*before, after[0], line, *after[1:]])
        for each in damaged:
            named = verify_bundle(b"".join(each)).problems[0].record
            assert named in [f"line {index + offset}" for offset in (0, 1, 2)]


def test_a_padded_bundle_fails(history):
    content = export()
    assert "added after the bundle's signed end" in problems(verify_bundle(content * 2))[0]


KINDS = [
    (LARGE, "events", "digest", f"{LARGE}, event"),
    (LARGE, "plans", "canonical", f"{LARGE}, plan"),
    (LARGE, "approvals", "person", f"{LARGE}, approval"),
    (LARGE, "permits", "rule", f"{LARGE}, permit"),
    (LARGE, "operations", "status", f"{LARGE}, operation"),
    (RESENT, "attempts", "outcome", f"{RESENT}, attempt"),
    ("policy", "revisions", "text", "policy revision"),
    ("agents", "delegations", "subject", "delegation"),
    ("people", "stand_ins", "person", "stand-in"),
    (None, "heads", "digest", "checkpoint 1"),
]


def test_each_kind_of_record_is_named_even_in_a_bundle_that_was_signed_again(history):
    original = records_of(export())
    for name, kind, column, record in KINDS:
        changes = [
            lambda rows, column=column: rows[0].update({column: "other"}),
            lambda rows: rows.pop(0),
            lambda rows: rows.insert(0, rows[0]),
            *([list.reverse] if kind == "events" else []),  # Other rows carry their own keys.
        ]
        for change in changes:
            records = deepcopy(original)
            change((stream(records, name) if name else records[1])[kind])
            assert problems(verify_bundle(signed_again(records)))[0].startswith(record)


def test_whole_records_are_missed_even_in_a_bundle_that_was_signed_again(history):
    header, first, second, *streams = records_of(export())
    large = stream(streams, LARGE)
    others = [each for each in streams if each is not large]
    hidden = {**second, "heads": [], "withheld": [checkpoints.leaf(**h) for h in second["heads"]]}
    for records, finding in [
        ([first, second, *others], f"{LARGE}: The whole stream is missing"),
        ([first, second, *streams, large], f"{LARGE}: The stream appears twice"),
        ([second, *streams], "checkpoint 1: It is missing"),
        ([first, first, second, *streams], "checkpoint 1: It is repeated or out of order"),
        ([first, *streams, second], "checkpoint 2: It comes after a stream"),
        ([first, hidden, *others], "checkpoint 2: Its list of heads"),
    ]:
        assert problems(verify_bundle(signed_again([header, *records])))[0].startswith(finding)


def test_a_revocation_cannot_be_hidden_by_telling_it_after_the_use(history, fake_clock):
    fake_clock.advance(-86_400)
    before = records_of(export())
    agents.revoke("bot", actor="test")
    rest = stream(records_of(export()), "agents")
    del rest["events"][: len(stream(before, "agents")["events"])]
    assert "which was used afterwards" in problems(verify_bundle(signed_again([*before, rest])))[0]


@pytest.mark.extended
def test_random_damage_is_a_clear_failure_and_never_a_pass(history):
    content = export()
    for seed in range(400):
        chance = random.Random(seed)
        start = chance.randrange(len(content) - 1)
        end = min(start + chance.choice([1, 1, 2, 30, 3000]), len(content) - 1)
        middle = chance.choice(
            [
                b"",
                chance.randbytes(end - start),
                content[start:end] * 2,
                content[start:end][::-1],
                bytes([content[start] ^ 1 << chance.randrange(8)]) + content[start + 1 : end],
            ]
        )
        damaged = content[:start] + middle + (content[end:] if seed % 10 else b"")
        if damaged.split() != content.split():
            assert fails(damaged), seed


@pytest.mark.extended
def test_random_nonsense_that_was_signed_again_never_crashes_the_verifier(history):
    original = json.dumps(records_of(export()))
    nonsense = [None, True, -1, 2**70, 1.5, "", "\ud800", "{}", [], [[]], {}, {"a": None}]
    failures = 0
    for seed in range(300):
        chance = random.Random(seed)
        records = json.loads(original)
        parent = chance.choice(records)
        while True:
            key = chance.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
            if not (parent[key] and isinstance(parent[key], dict | list)) or chance.random() < 0.1:
                break
            parent = parent[key]
        parent[key] = chance.choice(nonsense)
        failures += fails(signed_again(records))
    assert failures > 200  # The rest replaced a value with its like, or with one as empty.


def test_one_operations_bundle_discloses_no_other_and_says_what_it_cannot_prove(history):
    content = export(operation="bot/large")
    report = verify_bundle(content, saved=[history.kept])

    assert problems(report) == []
    assert content.count(b"operation:") == content.count(LARGE.encode())
    assert b"SUP-SMALL" not in content
    assert report.counts["covered event"] == report.counts["event"]
    assert report.not_proved[0].startswith("That this is complete.")
    records = [each for each in records_of(content) if each.get("name") != LARGE]
    assert "The whole stream is missing" in problems(verify_bundle(signed_again(records)))[0]


def test_a_kept_checkpoint_does_not_vouch_for_a_stream_whose_head_is_withheld(history):
    records = records_of(export(operation="bot/large"))
    honest = verify_bundle(signed_again(records), saved=[history.kept])
    assert not any("holds the key" in line for line in honest.not_proved)

    # Whoever holds the key could now rewrite the stream, and the checkpoint would still hold.
    pinning = next(each for each in records if each.get("number") == history.kept.number)
    (head,) = (each for each in pinning["heads"] if each["stream"] == LARGE)
    pinning["heads"].remove(head)
    pinning["withheld"].append(checkpoints.leaf(**head))
    report = verify_bundle(signed_again(records), saved=[history.kept])

    others = report.counts["event"] - head["sequence"]
    assert report.proved[-1].startswith(f"{others} of the events are as")
    assert f"no kept checkpoint ({head['sequence']})" in report.not_proved[1]


def test_a_part_that_is_held_against_no_kept_checkpoint_says_so(history):
    report = verify_bundle(export(operation="bot/large"))
    assert "rewritten by someone who holds the key" in report.not_proved[1]


def test_a_part_is_held_against_any_checkpoint_that_was_signed_before_its_export(history):
    earlier = export(operation="bot/small")
    for name in ("later", "latest"):
        history.gateway.propose(name)
        kept = keep(checkpoints.make()[0])
    for scope in ({"operation": "bot/small"}, {"until": seam.now().date() - timedelta(days=1)}):
        report = verify_bundle(export(**scope), saved=[kept])
        assert (problems(report), report.saved) == ([], [4])
        assert report.counts["anchored event"] == report.counts["event"]
    assert "Export the part again" in problems(verify_bundle(earlier, saved=[kept]))[0]


def test_a_bundle_of_everything_cannot_leave_out_a_checkpoints_heads(history):
    records = records_of(export())
    first = next(each for each in records if each["record"] == "checkpoint")
    first.update(heads=[], withheld=None)
    assert "not the one that was signed" in problems(verify_bundle(signed_again(records)))[0]


def test_a_period_holds_the_operations_begun_in_it(history):
    content = export(until=seam.now().date() - timedelta(days=1))
    names = {each.get("name") for each in records_of(content)}

    assert names - {None, "policy", "agents", "people"} == {
        f"operation:bot/{name}" for name in ("small", "refused", "resent")
    }
    assert problems(verify_bundle(content)) == []
    assert b"bot/small" not in export(since=seam.now().date())


def test_a_later_version_is_refused_by_name(history):
    with pytest.raises(InvalidInput, match="not of version 1"):
        verify_bundle(export().replace(b'"version":1', b'"version":2', 1))


def test_a_payee_that_is_not_in_the_bytes_cannot_pass_for_a_missing_value(gateway):
    plan = gateway.propose()
    with pytest.raises(Discrepancy, match="payee is not in its bytes"):
        rebuild._check_plan(plan.id, vars(plan) | {"payee": "None"}, rebuild.Rebuilt())
