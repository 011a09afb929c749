from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import OperationalError, connection, connections, transaction

from effects import seam
from effects.ledger import pauses
from tests.servers import ON_POSTGRESQL

pytestmark = pytest.mark.django_db(transaction=True)


def pause_from_another_thread():
    def pause():
        try:
            return pauses.pause(actor="operator")
        finally:
            connections.close_all()

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(pause).result()


def test_a_commit_gives_up_its_turn_before_its_callbacks_run():
    with seam.commit("first"):
        transaction.on_commit(pause_from_another_thread)
    assert pauses.is_paused("anything")


def test_a_commit_that_fails_gives_up_its_turn():
    with pytest.raises(ZeroDivisionError), seam.commit("first"):
        raise ZeroDivisionError
    assert pause_from_another_thread()


@pytest.mark.skipif(ON_POSTGRESQL, reason="Only SQLite has one writer at a time.")
def test_a_writer_waits_for_its_turn_no_longer_than_for_the_database(monkeypatch):
    connection.ensure_connection()
    monkeypatch.setitem(connection.settings_dict["OPTIONS"], "timeout", 0.01)
    with seam.commit("first"), pytest.raises(OperationalError, match="database is locked"):
        pause_from_another_thread()
    assert not pauses.is_paused("anything")
