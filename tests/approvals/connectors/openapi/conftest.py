import json

import pytest

from approvals.connectors import openapi


@pytest.fixture
def imported(tmp_path):
    """`imported(document, *operations)` saves a document as shop.json, and returns its TOML."""

    def imported(document, *operations):
        path = tmp_path / "shop.json"
        path.write_text(document if isinstance(document, str) else json.dumps(document))
        return openapi.definitions(str(path), list(operations or ["it"]))

    return imported


@pytest.fixture
def load(imported, define, provider):
    """`load(document, **variables)` loads the import, and returns its action."""
    return lambda document, **more: define(imported(document), SHOP_URL=provider.url, **more)["it"]


@pytest.fixture
def send(transactional_db, load, run, provider):
    """`send(document, arguments)` returns the request that the provider receives."""

    def send(document, arguments, **variables):
        load(document, **variables)
        run("it", **arguments)
        return provider.requests[-1]

    return send
