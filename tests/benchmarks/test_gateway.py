"""Each benchmark at a tiny size. They fail by themselves unless every effect happens once."""

from contextlib import ExitStack
from importlib.util import find_spec

import pytest

from tests import servers
from tests.benchmarks import (
    crowd,
    drain,
    flatness,
    reconciliation,
    sharing,
    slow_provider,
    storage,
    wake_up,
)
from tests.benchmarks.payments import provider
from tests.requirements import require

DATABASE = "postgresql" if servers.ON_POSTGRESQL else "sqlite"
DATABASES = [DATABASE]


@pytest.mark.parametrize("keys", [["a"], ["a", "a"], ["a", "b", "c"]])
def test_a_missing_repeated_or_extra_effect_fails_a_benchmark(tmp_path, monkeypatch, keys):
    monkeypatch.chdir(tmp_path)
    for key in keys:
        provider.pay(key)
    with pytest.raises(RuntimeError, match="Expected 2 different effects"):
        provider.take_calls(tmp_path, 2)


@pytest.mark.real
@pytest.mark.postgresql
def test_every_subject_drains_its_backlog_in_every_round():
    require(find_spec("dbos"), "Needs `--group peers`.")
    rates = drain.measure(operations=10, plans=5, rounds=2)
    assert {name: len(each) for name, each in rates.items()} == dict.fromkeys(drain.SUBJECTS, 2)


@pytest.mark.slow
@pytest.mark.postgresql
def test_several_workers_send_each_plan_of_a_backlog_once():
    assert all(count > 0 for [count] in sharing.measure(plans=20, rounds=1).values())


@pytest.mark.slow
def test_a_slow_provider_gets_every_plan():
    assert list(slow_provider.measure(DATABASES, 10, 0.01, concurrency=2)) == [DATABASE]


@pytest.mark.slow
def test_each_approval_is_sent_and_its_agent_is_told():
    assert len(wake_up.measure(DATABASES, rounds=2)[DATABASE]) == 2


@pytest.mark.slow
def test_a_small_crowd_is_answered_and_every_waiter_is_woken():
    result = crowd.measure(DATABASE, clients=3, waiters=4, seconds=1)
    assert (result.failures, result.locked, sorted(result.woken)) == ([], 0, [0, 1, 2, 3])
    assert result.effects <= len(result.puts) == result.plans - 4


@pytest.mark.slow
def test_an_operation_takes_more_room_with_a_plan():
    alone, by_policy, _ = storage.measure(DATABASES, 50)[DATABASE]
    assert 0 < alone < by_policy


@pytest.mark.slow
def test_a_month_has_each_planted_difference_and_no_other_while_proposals_go_on():
    with ExitStack() as stack:
        result = reconciliation.measure(stack, DATABASE, 1000)
    assert len(result["findings"]) == 5
    assert result["puts"]


@pytest.mark.slow
def test_every_chore_runs_on_a_copied_history():
    with ExitStack() as stack:
        short, long = flatness.build(stack, DATABASES, (19, 190)).values()
        assert [site.ask("stage.confirmed") for site in (short, long)] == [19 + 19, 19 + 190]
        found = flatness.compare(short, long, rounds=1)
    assert {(len(few), len(many)) for few, many, *_ in found.values()} == {(1, 1)}


@pytest.mark.slow
@pytest.mark.skipif(servers.ON_POSTGRESQL, reason="PostgreSQL rightly scans tables this small.")
def test_no_list_or_search_reads_twice_as_much_of_four_times_the_history():
    with ExitStack() as stack:
        sites = flatness.build(stack, DATABASES, (3000, 12_000), segment_size=1024).values()
        names = next(iter(sites)).ask("lists.names")
        reads = {name: [site.ask("chores.reads", name) for site in sites] for name in names}
    assert {name: (few, many) for name, (few, many) in reads.items() if many > 2 * few} == {}
