import asyncio
import base64
import json

import mcp
import pytest
from mcp.client.stdio import StdioServerParameters

import approvals
from approvals.administration import agents
from approvals.agents import AsyncClient, GatewayError
from approvals.agents.mcp_server.attachments import Attachments
from approvals.agents.schemas import MAX_FILE_BYTES
from approvals.models import File, Plan
from effects.errors import InvalidInput
from tests.approvals.api.conftest import ORDER
from tests.approvals.files.samples import pdf, sha256
from tests.servers import PRODUCTION

CALL = ORDER | {"operation_id": "one"}
LISTED = [{"name": "invoice.pdf", "sha256": sha256(pdf())}]


def test_the_client_attaches_a_file_although_an_answer_is_lost(agent, proxy):
    proxy.inject("after-commit-before-ack")
    files = [{"name": "invoice.pdf", "sha256": agent.upload(pdf())}]
    answer = agent.propose("one", "transfer", ORDER, attachments=files)

    assert json.loads(answer.plan)["attachments"] == LISTED
    with pytest.raises(GatewayError, match="larger than 10,485,760"):
        agent.upload(bytes(MAX_FILE_BYTES + 1))
    with pytest.raises(InvalidInput, match="must be the file's bytes"):
        agent.upload("invoice.pdf")


def test_so_does_the_async_client(url, gateway):
    async def attach():
        async with AsyncClient(url, gateway.token) as client:
            files = [{"name": "invoice.pdf", "sha256": await client.upload(pdf())}]
            return await client.propose("one", "transfer", ORDER, attachments=files)

    assert json.loads(asyncio.run(attach()).plan)["attachments"] == LISTED


def test_a_tool_call_brings_its_files_and_a_repeat_is_a_replay(host):
    files = [
        {"name": "invoice.pdf", "base64": base64.encodebytes(pdf()).decode()},
        {"name": "mail.txt", "text": "Grüße", "base64": None},
        {"name": "again.pdf", "sha256": sha256(pdf())},
    ]
    first, second = (host.call("transfer", CALL | {"attachments": files}) for _ in range(2))

    digests = [each["sha256"] for each in json.loads(first["plan"])["attachments"]]
    assert digests == [sha256(pdf()), sha256("Grüße".encode()), sha256(pdf())]
    assert second["replayed"]


def test_a_faulty_file_is_refused_before_any_is_stored(host):
    faults = {
        "attachments.1": [{"name": "b", "path": __file__}, {"name": "b"}, {"text": "b"}, "b"],
        "attachments.1.base64": [{"name": "b", "base64": "é?"}],
        "attachments.1.text": [{"name": "b", "text": ""}, {"name": "b", "text": 1}],
    }
    for field, files in faults.items():
        for file in files:
            call = CALL | {"attachments": [{"name": "a", "text": "a"}, file]}
            assert host.call("transfer", call)["field"] == field
    assert not File.objects.exists()


def test_an_action_keeps_an_argument_of_its_own_named_attachments(host):
    @approvals.register
    class Mail(approvals.Action):
        name = "mail"

        class Arguments(approvals.Arguments):
            attachments: list[str]

        def send(self, plan, idempotency_key):
            return {}

    agents.delegate("bot", agents.Grant(["mail"]), actor="test")
    ours = {"counterfoil_attachments": [{"name": "a", "text": "a"}], "operation_id": "one"}
    plan = json.loads(host.call("mail", {"attachments": ["theirs"], **ours})["plan"])

    assert plan["arguments"] == {"attachments": ["theirs"]}
    assert plan["attachments"] == [{"name": "a", "sha256": sha256(b"a")}]


@pytest.mark.parametrize("path", ["../private", "{outside}", "link", "loop", ".", "absent"])
def test_a_path_reaches_only_the_files_in_the_chosen_folder(tmp_path, path):
    (folder := tmp_path / "invoices").mkdir()
    (outside := tmp_path / "private").write_text("Not for the model")
    (folder / "link").symlink_to(outside)
    (folder / "loop").symlink_to("loop")
    files = [{"name": "a", "path": path.format(outside=outside)}]

    with pytest.raises(InvalidInput, match="is no readable file in the folder"):
        Attachments(folder).uploaded(files, "attachments", sha256)


def test_the_official_client_attaches_a_file_by_its_path(url, gateway, tmp_path):
    (tmp_path / "1042.pdf").write_bytes(pdf())
    server = StdioServerParameters(
        command=str(PRODUCTION),
        args=["mcp", "--wait=0", f"--attach-from={tmp_path}"],
        env={"COUNTERFOIL_URL": url, "COUNTERFOIL_TOKEN": gateway.token},
    )

    async def call():
        async with mcp.Client(server) as client:
            files = [{"name": "invoice.pdf", "path": "1042.pdf"}]
            return await client.call_tool("transfer", CALL | {"attachments": files})

    assert not asyncio.run(call()).is_error
    assert Plan.objects.get().document.attachments == LISTED
