"""The official filesystem and memory servers, as their examples define them."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from approvals.agents import Client
from tests.examples import approve, set_up
from tests.real import mcp_servers
from tests.servers import DEADLINE_SECONDS, PRODUCTION, wait_until

pytestmark = [pytest.mark.real, pytest.mark.timeout(900)]


def outcome(agent, operation_id):
    wait_until(lambda: agent.wait(operation_id, timeout_seconds=1).final)
    return agent.wait(operation_id, timeout_seconds=1)


def test_a_file_that_is_changed_by_hand_is_not_overwritten(install, tmp_path):
    search_path = mcp_servers.behind_a_proxy("mcp_filesystem", tmp_path)
    (shared := tmp_path / "shared").mkdir()
    (notes := shared / "notes.txt").write_text("draft")
    site = install(PRODUCTION, PATH=search_path, SHARED_FOLDER=str(shared))
    token = set_up(site, "mcp_filesystem")
    with Client(site.start().url, token) as agent:

        def write(operation_id, file):
            arguments = {"path": str(file), "content": "the agent's"}
            return agent.propose(operation_id, "files_write_file", arguments)

        for name, file in {"changed": notes, "created": shared / "new.txt"}.items():
            answer = write(name, file)
            file.write_text("by hand")
            approve(answer)
            ended = outcome(agent, name)
            assert (ended.status, ended.reason) == ("not_applied", "stale")
            assert file.read_text() == "by hand"

        (tmp_path / "lose-a-reply").write_text("write_file")
        approve(write("lost", notes))
        assert outcome(agent, "lost").status == "applied"
        assert notes.read_text() == "the agent's" and not (tmp_path / "lose-a-reply").exists()


def test_twenty_writes_at_once_are_all_kept_and_a_lost_reply_settles(install, tmp_path):
    search_path, memory = mcp_servers.behind_a_proxy("mcp_memory", tmp_path), tmp_path / "graph"
    site = install(PRODUCTION, PATH=search_path, MEMORY_FILE=str(memory))
    token = set_up(site, "mcp_memory")
    names = [f"note-{number:02}" for number in range(20)]
    (tmp_path / "lose-a-reply").write_text("create_entities")
    site.start()
    with (
        subprocess.Popen([site.script, "worker"], cwd=site.folder, env=site.environment) as second,
        Client(site.url, token) as agent,
        ThreadPoolExecutor(len(names)) as pool,
    ):

        def remember(name):
            entity = {"name": name, "entityType": "note", "observations": [f"about {name}"]}
            agent.propose(name, "memory_create_entities", {"entities": [entity]})

        try:
            list(pool.map(remember, names))
            assert {outcome(agent, name).status for name in names} == {"applied"}
        finally:
            second.terminate()
            second.wait(DEADLINE_SECONDS)

    assert sorted(json.loads(line)["name"] for line in memory.read_text().splitlines()) == names
    assert not (tmp_path / "lose-a-reply").exists()
    operations = json.loads(site.run("ledger", "list", "--json").stdout)
    assert [each["attempts"] for each in operations] == [1] * len(names)
