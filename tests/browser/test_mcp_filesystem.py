"""docs/examples/mcp_filesystem: the official client, `counterfoil mcp`, Chromium and the server."""

import mcp
import pytest
from anyio.from_thread import start_blocking_portal
from playwright.sync_api import expect

from tests.examples import PASSWORD, set_up
from tests.real import mcp_servers
from tests.servers import PRODUCTION, wait_until

pytestmark = [pytest.mark.real, pytest.mark.timeout(900)]


def test_an_edit_whose_reply_is_lost_is_applied_once_and_reaches_the_operator(
    install, tmp_path, page
):
    search_path = mcp_servers.behind_a_proxy("mcp_filesystem", tmp_path)
    (shared := tmp_path / "shared").mkdir()
    (notes := shared / "notes.txt").write_text("x")
    site = install(PRODUCTION, PATH=search_path, SHARED_FOLDER=str(shared))
    token = set_up(site, "mcp_filesystem")
    variables = {"COUNTERFOIL_URL": site.start().url, "COUNTERFOIL_TOKEN": token}
    bridge = mcp.StdioServerParameters(command=str(PRODUCTION), args=["mcp"], env=variables)

    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(mcp.Client(bridge)) as host,
    ):

        def call(tool, **arguments):
            result = portal.call(host.call_tool, tool, arguments)
            assert not result.is_error, result.content
            return result.structured_content

        def edit(operation_id, old):
            edits = [{"oldText": old, "newText": f"{old}y"}]
            return call("files_edit_file", operation_id=operation_id, path=str(notes), edits=edits)

        def approve():
            page.get_by_role("button", name="Approve").click()

        def reaches(operation_id, status):
            return call("counterfoil_status", operation_id=operation_id)["status"] == status

        answer = edit("lost", "x")
        assert (answer["status"], notes.read_text()) == ("awaiting_approval", "x")

        (tmp_path / "lose-a-reply").write_text("edit_file")
        page.goto(answer["url"])
        page.locator("[name=username]").fill("approver")
        page.locator("[name=password]").fill(PASSWORD)
        page.get_by_role("button", name="Sign in").click()
        approve()
        wait_until(lambda: reaches("lost", "quarantined"))

        assert not (tmp_path / "lose-a-reply").exists()
        assert edit("lost", "x")["replayed"]
        page.goto(f"{site.url}/desk/")
        expect(page.get_by_text("Edit a shared file").first).to_be_visible()

        # The worker starts the server again, and a listed error needs no operator.
        page.goto(edit("refused", "absent")["url"])
        approve()
        wait_until(lambda: reaches("refused", "not_applied"))

        read = call("files_read_text_file", path=str(notes))
        assert read["content"] == notes.read_text() == "xy"
