from importlib import import_module

import pytest


@pytest.fixture(autouse=True)
def product_links():
    """The product registers its links beside its routes, which this site does not include."""
    import_module("approvals.urls")
