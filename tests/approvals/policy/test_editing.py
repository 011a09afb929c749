import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from approvals.policy import editing
from tests.fixtures.orders import MATRIX

ODD = """\
administration.quorum = 2
[[ "rule" ]] # first
name = '''a
[[rule]]
# b'''
[[cap]]
name = "c"
[[rule.stage]]
name = "after a cap"
  # about d
  [[rule]]
  name = "d"
  stage = [{ name = "inline" }, { name = "too" }]
  # quorum = 2

[rule.arguments]
payee = "A" # kept
[[rule]]
name = "e"
arguments.payee = "B"
# The end.
"""
INLINE = 'rule = [{ name = "a", stage = [{ name = "s" }] }, { name = "b", arguments = {x = 1} }]\n'


def test_a_change_touches_only_its_own_value():
    changed = editing.update(MATRIX, ("rule", 0), {"up_to_minor": 700_000, "name": "Small orders"})
    assert changed == MATRIX.replace("5_000_00 ", "700_000 ")
    assert editing.update(MATRIX, ("rule", 0), {"up_to_minor": 500_000, "group": None}) == MATRIX


def test_a_rule_moves_with_its_stages_and_its_comment_and_the_files_heading_stays():
    moved = editing.move_up(MATRIX, ("rule", 1))
    assert moved.startswith('# Agreed with the board.\n\n[[rule]]\nname = "Larger orders"')
    assert '43_200\n\n# Nobody looks at these.\n[[rule]]\nname = "Small orders"' in moved
    assert editing.move_up(moved, ("rule", 1)) == MATRIX


def test_removing_a_table_keeps_the_comment_of_the_next():
    text = editing.remove(MATRIX, ("rule", 1, "stage", 0))
    assert 'hold_seconds = 100\n\n# The CFO travels.\n[[rule.stage]]\nname = "Finance"' in text


@pytest.mark.parametrize("text", ['[[rule]]\nname = "a"\n# passkey = true\n', "# Our policy.\n"])
def test_a_comment_at_the_end_of_the_file_does_not_pass_to_a_new_rule(text):
    assert editing.add(text, ("rule",), {"name": "b"}) == f'{text}\n[[rule]]\nname = "b"\n'


def test_rules_and_caps_that_alternate_stay_where_they_are():
    assert editing.update(ODD, ("cap", 0), {"name": "z"}) == ODD.replace('"c"', '"z"')


@pytest.mark.extended
@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.sampled_from([MATRIX, ODD, INLINE, "\n"]), st.data())
def test_any_edits_do_to_the_text_what_they_would_do_to_its_values(text, data):
    expected = tomllib.loads(text)
    arguments = st.dictionaries(st.sampled_from(["payee", "a b"]), st.booleans() | st.text())
    for _ in range(4):
        rules = expected.setdefault("rule", [])
        lists = {("rule",): rules, ("cap",): expected.setdefault("cap", [])}
        lists |= {("rule", n, "stage"): r.setdefault("stage", []) for n, r in enumerate(rules)}
        tables = lists[kind := data.draw(st.sampled_from(list(lists)))]
        index = data.draw(st.integers(0, len(tables)))
        move = data.draw(st.sampled_from(["update", "remove", "up"]))
        table = {"name": data.draw(st.text())}
        if kind == ("rule",):
            table["arguments"] = data.draw(arguments) or None
        if index == len(tables):
            text = editing.add(text, kind, table)
            tables.append(table)
        elif move == "remove":
            text = editing.remove(text, (*kind, index))
            del tables[index]
        elif move == "up" and index:
            text = editing.move_up(text, (*kind, index))
            tables.insert(index - 1, tables.pop(index))
        else:
            text = editing.update(text, (*kind, index), table)
            tables[index] |= table
        assert without_empties(tomllib.loads(text)) == without_empties(expected)


def without_empties(value):
    if isinstance(value, dict):
        return {k: without_empties(v) for k, v in value.items() if v not in (None, [], {})}
    return list(map(without_empties, value)) if isinstance(value, list) else value


@pytest.mark.parametrize("text", [ODD, "administration = { quorum = 2 }\n"])
def test_administration_is_found_however_it_is_written(text):
    changed = editing.update(text, ("administration",), {"quorum": 3})
    assert tomllib.loads(changed) == tomllib.loads(text) | {"administration": {"quorum": 3}}
