import pytest
from django.db import connections


@pytest.mark.django_db(databases=["default", "erp"])
def test_the_erp_and_the_gateway_share_no_table():
    erp, gateway = (
        set(connections[alias].introspection.table_names()) for alias in ["erp", "default"]
    )
    assert "erp_mock_supplier" in erp
    assert erp & gateway == {"django_migrations"}
