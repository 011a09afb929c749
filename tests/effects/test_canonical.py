from decimal import Decimal

import pytest

from effects import InvalidInput, canonical


def test_keys_are_sorted_and_there_are_no_spaces_or_ascii_escapes():
    value = {"b": [1, (2.5, None)], "a": {"é": "مورد\n", "z": True}, "n": 2**63 - 1}
    assert canonical.encode(value) == (
        '{"a":{"z":true,"é":"مورد\\n"},"b":[1,[2.5,null]],"n":9223372036854775807}'
    )


def test_the_digest_is_the_sha_256_of_the_utf_8_bytes():
    assert canonical.digest("{}") == (
        "44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a"
    )


def nested(depth):
    return [nested(depth - 1)] if depth else 0


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"a": float("inf")}, "x.a: must be a finite number"),
        ({"a": ["\x00"]}, r"x.a\[0\]: contains a NUL"),
        ({"\ud800": 1}, "contains a lone surrogate"),
        ({"a": Decimal(1)}, "x.a: is a Decimal"),
        ({1: "one"}, "x: has a key that is not text"),
        (1 << 5000, "x: has too many digits"),
        (nested(33), "nested deeper than 32"),
    ],
    ids=range(7),
)
def test_what_json_cannot_hold_exactly_is_refused_by_its_path(value, message):
    with pytest.raises(InvalidInput, match=message):
        canonical.encode(value, "x")


def test_a_bom_and_crlf_read_the_same_as_clean_text():
    assert canonical.parse(b'\xef\xbb\xbf{\r\n"a": 1\r\n}\r\n') == {"a": 1}


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b'{"a":{"b":1,"b":1}}', "a.b: is given more than once"),
        (b'{"a":NaN}', "a: must be a finite number"),
        (b'{"a":1e999}', "a: must be a finite number"),
        (b'{"a":"\\ud800"}', "a: contains a lone surrogate"),
        (b"1" * 5000, "too many digits"),
        (b"[" * 100_000, "nested deeper"),
        ('{"a":1}'.encode("utf-16"), "not UTF-8"),
        (b"", "not JSON"),
    ],
    ids=range(8),
)
def test_what_two_parsers_could_read_differently_is_refused(body, message):
    with pytest.raises(InvalidInput, match=message):
        canonical.parse(body)


def test_differences_are_named_by_path_and_tell_1_from_true():
    first, second = {"a": 1, "b": {"c": 1, "d": 2}, "e": 1}, {"a": True, "b": {"c": 1.0, "d": 2}}
    assert list(canonical.differences(first, second, "x")) == ["x.a", "x.b.c", "x.e"]
