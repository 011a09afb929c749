import subprocess
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import httpx
import pytest
from django.db import connections

from erp_mock import deliveries, faults
from erp_mock.errors import ErpError
from erp_mock.models import Delivery, PurchaseOrder
from erp_mock.seed import seed
from erp_mock.server import running
from tests.erp_mock.client import ErpClient, uses_erp
from tests.racing import together

pytestmark = uses_erp

SERVE = """
import sys
from django.conf import settings
from django.core.management import execute_from_command_line

settings.DATABASES["erp"]["NAME"], settings.COUNTERFOIL_HOME, port = sys.argv[1:]
settings.ERP_TOKEN = "token"
execute_from_command_line(["manage.py", "erp", "serve", "--port", port])
"""


@contextmanager
def erp_process(home, port):
    """Run `erp serve` on the test's own ERP database."""
    database = connections["erp"].settings_dict["NAME"]
    command = [sys.executable, "-c", SERVE, str(database), str(home), str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            announcement = process.stdout.readline()
            address = (home / "erp.url").read_text()
            assert address in announcement
            with ErpClient(address, "token") as client:
                yield process, client
        finally:
            process.kill()


@pytest.mark.extended
def test_the_process_survives_a_kill_and_stops_cleanly_on_sigterm(tmp_path):
    seed()
    with erp_process(tmp_path, 0) as (process, client):
        receipt = client.order().json()
        faults.arm("late-commit", hold=True)
        with pytest.raises(httpx.TransportError):
            client.order("late")
        client.look_up("orders")  # Leaves a connection open at the kill.
        process.kill()
        process.wait()
    with erp_process(tmp_path, client.base_url.port) as (process, client):
        assert client.order().json() == receipt
        deliveries.release()
        assert client.look_up("orders", "late").json()["status"] == "applied"
        process.terminate()
        assert process.wait(timeout=60) == 0
    assert PurchaseOrder.objects.count() == 2


def test_sixteen_senders_of_one_key_make_one_order(erp_client):
    responses = together(*[erp_client.order] * 16)
    assert sorted(each.status_code for each in responses) == [200] * 15 + [201]
    assert (Delivery.objects.count(), PurchaseOrder.objects.count()) == (16, 1)


def test_a_connection_is_kept_alive_even_after_a_refusal(erp_client):
    responses = [erp_client.order(amount_minor=0), erp_client.order()]
    first, second = (each.extensions["network_stream"] for each in responses)
    assert first is second


@pytest.mark.parametrize(("length", "status"), [("-1", 411), (str(2**20 + 1), 413)])
def test_a_body_of_no_or_too_great_a_length_is_refused_unread(erp_client, length, status):
    with closing(HTTPConnection("127.0.0.1", erp_client.base_url.port, timeout=60)) as connection:
        connection.request("POST", "/orders", headers={"Content-Length": length})
        with connection.getresponse() as response:
            assert response.status == status


def test_a_port_in_use_is_named(erp_client):
    port = erp_client.base_url.port
    with pytest.raises(ErpError, match=f"cannot listen on port {port}"), running(port):
        pass


def test_the_server_does_not_start_without_a_credential(settings):
    settings.ERP_TOKEN = ""
    with pytest.raises(ErpError, match="ERP_TOKEN"), running():
        pass
