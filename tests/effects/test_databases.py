from effects import databases


def test_a_sqlite_url_means_the_same_as_its_path(tmp_path):
    path = tmp_path / "ledger.sqlite3"

    assert databases.configuration(f"sqlite:///{path}") == databases.configuration(str(path))


def test_postgresql_connections_last_and_are_checked_and_keep_the_urls_options():
    entry = databases.configuration("postgres://gate@localhost/ledger?connect_timeout=3")

    assert (entry["CONN_MAX_AGE"], entry["CONN_HEALTH_CHECKS"]) == (600, True)
    assert entry["OPTIONS"]["connect_timeout"] == 3
