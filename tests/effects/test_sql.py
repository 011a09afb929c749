import uuid
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from types import SimpleNamespace

import pytest
from django.db import close_old_connections, connection, models
from django.test.utils import isolate_apps

from effects import sql
from tests.racing import together
from tests.servers import ON_POSTGRESQL

pytestmark = pytest.mark.django_db(transaction=True)

NOON_IN_DELHI = datetime(2030, 1, 1, 12, tzinfo=timezone(timedelta(hours=5, minutes=30)))


@pytest.fixture
def tables():
    """Like a host project's own user model, and a table that points to it."""
    with isolate_apps("effects"):

        class Member(models.Model):
            key = models.UUIDField(primary_key=True, default=uuid.uuid4, db_column="Key")
            active = models.BooleanField(default=True)
            allowance = models.DecimalField(max_digits=6, decimal_places=2, default=Decimal("1.50"))

            class Meta:
                app_label = "effects"
                db_table = '"public"."member"' if ON_POSTGRESQL else "member"

            def __str__(self):
                return str(self.key)

        class Grant(models.Model):
            member = models.ForeignKey(Member, null=True, on_delete=models.PROTECT)
            actions = models.JSONField(default=list)
            until = models.DateTimeField(null=True)

            class Meta:
                app_label = "effects"

            def __str__(self):
                return str(self.member_id)

        with connection.schema_editor() as editor:
            editor.create_model(Member)
            editor.create_model(Grant)
        yield Member, Grant
        with connection.schema_editor() as editor:
            editor.delete_model(Grant)
            editor.delete_model(Member)


def test_a_row_reads_as_it_does_through_the_orm(tables):
    members, grants = tables
    member = members.objects.create(active=False)
    grants.objects.create()
    grants.objects.create(member=member, actions=["pay"], until=NOON_IN_DELHI)
    grant = sql.last(grants)
    assert (grant.member_id, grant.actions, grant.until) == (member.key, ["pay"], NOON_IN_DELHI)
    found = sql.get(members, grant.member_id)
    assert (found.key, found.active, found.allowance) == (member.key, False, Decimal("1.50"))


def test_the_orm_finds_what_was_written(tables):
    members, grants = tables
    first, second = members.objects.create(), members.objects.create()
    sql.insert(grants, [grants(member=first, actions=["pay"], until=NOON_IN_DELHI), grants()])
    grant = grants.objects.get(member=first, until=datetime(2030, 1, 1, 6, 30, tzinfo=UTC))
    grant.member = second
    sql.update(grants, ("member_id",), ("member_id",), [(grant, [first.key])])
    assert grants.objects.get(member=second).actions == ["pay"]
    with pytest.raises(RuntimeError, match="changed while it was locked"):
        sql.update(grants, ("member_id",), ("member_id",), [(grant, [first.key])])


@pytest.mark.postgresql
def test_a_kept_connection_that_has_died_is_replaced_at_the_next_request(monkeypatch):
    connection.close()
    monkeypatch.setitem(connection.settings_dict, "CONN_MAX_AGE", 600)
    monkeypatch.setitem(connection.settings_dict, "CONN_HEALTH_CHECKS", True)
    [(before,)] = sql.query("SELECT pg_backend_pid()")
    together(lambda: sql.query("SELECT pg_terminate_backend(%s, 60000)", [before]))
    close_old_connections()  # As a request does when it starts.
    assert sql.query("SELECT pg_backend_pid()") != [(before,)]
    connection.close()


def test_many_rows_are_written_as_one_is(tables):
    members, grants = tables
    member, count = members.objects.create(), 2 * sql.ROWS_PER_STATEMENT + 1
    sql.insert(grants, [grants(actions=[number]) for number in range(count)])
    rows = list(grants.objects.order_by("id"))
    assert [grant.actions for grant in rows] == [[number] for number in range(count)]
    for grant in rows[1:]:
        grant.member, grant.actions, grant.until = member, ["%s"], NOON_IN_DELHI
    names = ("member_id", "actions", "until")
    sql.update(grants, names, ("id",), [(grant, [grant.id]) for grant in rows])
    assert list(grants.objects.order_by("id").values_list(*names)) == [
        (None, [0], None),
        *[(member.key, ["%s"], NOON_IN_DELHI)] * (count - 1),
    ]


@pytest.mark.postgresql
def test_a_statement_that_was_prepared_on_a_small_table_is_planned_again(tables, monkeypatch):
    def scans():
        sql.load(grants, "id", [1])
        with connection.cursor() as cursor:
            cursor.execute("SELECT name FROM pg_prepared_statements WHERE statement ~ '_grant'")
            for (name,) in cursor.fetchall():
                cursor.execute(f"EXPLAIN EXECUTE {name}(1)")
                return "Seq Scan" in str(cursor.fetchall())
        return None

    _, grants = tables
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(sql, "time", clock)
    connection.close()
    grants.objects.create()
    connection.cursor().execute("ANALYZE effects_grant")
    assert [scans() for _ in range(10)][-1] is True
    grants.objects.bulk_create(grants() for _ in range(5000))
    assert scans() is True
    clock.monotonic = lambda: sql.REPLAN_SECONDS
    assert [scans() for _ in range(10)][-1] is False
    connection.close()
