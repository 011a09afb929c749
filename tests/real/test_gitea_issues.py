"""docs/examples/gitea against Gitea, which takes no idempotency key."""

import tomllib

import httpx
import pytest

from approvals.agents import Client
from approvals.connectors import openapi
from effects.testing import FaultProxy
from tests.examples import EXAMPLES, approve, carry_out, set_up
from tests.real import gitea as server
from tests.servers import DEADLINE_SECONDS, PRODUCTION, wait_until

pytestmark = pytest.mark.real

LOST_REPLY = "after-commit-before-ack"
REPO = {"owner": server.USER, "repo": "shop"}
ISSUES = f"/api/v1/repos/{server.USER}/shop/issues"


@pytest.fixture(scope="module")
def gitea():
    with server.running() as (url, token):
        options = {"timeout": DEADLINE_SECONDS, "trust_env": False}
        headers = {"Authorization": f"token {token}"}
        with httpx.Client(base_url=url, headers=headers, **options) as client:
            repository = {"name": "shop", "private": True}
            client.post("/api/v1/user/repos", json=repository).raise_for_status()
            yield client


@pytest.fixture(scope="module")
def proxy(gitea):
    with FaultProxy(str(gitea.base_url)) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def agent(installed, gitea, proxy):
    variables = {"GITEA_URL": proxy.url, "GITEA_API_KEY": gitea.headers["Authorization"]}
    with installed(PRODUCTION, **variables) as site:
        token = set_up(site, "gitea")
        with Client(site.start().url, token) as agent:
            yield agent


@pytest.fixture(autouse=True)
def _forget_earlier_requests(proxy):
    proxy.requests.clear()
    proxy.struck.clear()


def writes(proxy):
    return [request for request in proxy.requests if request.method != "GET"]


def titled(gitea, title):
    issues = gitea.get(ISSUES, params={"state": "all"}).raise_for_status().json()
    return [issue for issue in issues if issue["title"] == title]


def add_issue(gitea, title, body=""):
    return gitea.post(ISSUES, json={"title": title, "body": body}).raise_for_status().json()


@pytest.mark.parametrize(
    ("kind", "name", "operation"),
    [
        ("actions", "create_issue", "issueCreateIssue"),
        ("actions", "close_issue", "issueEditIssue"),
        ("reads", "get_issue", "issueGetIssue"),
    ],
)
def test_the_example_only_adds_to_what_is_imported(gitea, tmp_path, kind, name, operation):
    (document := tmp_path / "gitea.json").write_bytes(gitea.get("/swagger.v1.json").content)
    imported = tomllib.loads(openapi.definitions(str(document), [operation]))[kind][operation]
    example = tomllib.loads((EXAMPLES / "gitea" / "actions.toml").read_text())[kind][name]

    ours, theirs = example.get("send", example), imported.get("send", imported)
    for key in ("method", "url", "headers"):
        assert ours.get(key) == theirs.get(key)
    assert ours.get("body", {}).keys() <= theirs.get("body", {}).keys()
    assert set(imported["schema"]["required"]) <= set(example["schema"]["required"])
    for argument, rules in example["schema"]["properties"].items():
        assert imported["schema"]["properties"][argument].items() <= rules.items()


def test_an_import_from_the_servers_url_works_unedited(install, gitea):
    site = install(PRODUCTION)
    source = str(gitea.base_url.join("/swagger.v1.json"))
    text = site.call("actions", "import", source, "--operation=issueCreateIssue").stdout
    (site.home / "actions.toml").write_text(text)
    listed = site.call("actions", "check", PROVIDER_API_KEY=gitea.headers["Authorization"]).stdout
    assert "goes to an operator" in listed
    assert f'url = "{gitea.base_url.join("/api/v1/repos/")}' in text


def test_an_issue_whose_reply_is_lost_exists_once_and_settles_by_itself(agent, gitea, proxy):
    twin = add_issue(gitea, "Order paper", "Ten boxes")
    proxy.inject(LOST_REPLY)
    arguments = {**REPO, "title": "Order paper", "body": "Ten boxes"}

    answer = carry_out(agent, "paper", "create_issue", **arguments)

    assert (answer.status, proxy.struck) == ("applied", [LOST_REPLY])
    assert agent.propose("paper", "create_issue", arguments).status == "applied"
    [ours] = [issue for issue in titled(gitea, "Order paper") if issue["id"] != twin["id"]]
    assert answer.result["number"] == ours["number"]
    assert len(writes(proxy)) == 1


def test_a_closing_whose_reply_is_lost_settles_by_the_issues_state(agent, gitea, proxy):
    number = add_issue(gitea, "Order ink")["number"]
    proxy.inject(LOST_REPLY)

    answer = carry_out(agent, "ink", "close_issue", **REPO, index=number)

    assert (answer.status, proxy.struck) == ("applied", [LOST_REPLY])
    timeline = gitea.get(f"{ISSUES}/{number}/timeline").json()
    assert [event["type"] for event in timeline] == ["close"]
    assert agent.read("get_issue", {**REPO, "index": number})["state"] == "closed"
    assert len(writes(proxy)) == 1


@pytest.mark.parametrize("action", ["create_issue", "close_issue"])
def test_a_request_that_is_lost_is_not_taken_for_done(agent, gitea, proxy, action):
    issue = add_issue(gitea, action, "The same")
    same = {"title": action, "body": "The same"}
    arguments = same if action == "create_issue" else {"index": issue["number"]}
    proxy.inject("before-commit")

    approve(agent.propose(action, action, REPO | arguments))

    # A second probe shows that the first one's answer has been judged.
    wait_until(lambda: len(proxy.requests) - len(writes(proxy)) >= 2)
    assert agent.propose(action, action, REPO | arguments).status not in ("applied", "not_applied")
    assert [each["state"] for each in titled(gitea, action)] == ["open"]
    assert len(writes(proxy)) == 1


def test_an_issue_in_a_repository_that_does_not_exist_is_refused(agent):
    arguments = {**REPO, "repo": "missing", "title": "Lost", "body": "Text"}
    assert carry_out(agent, "missing", "create_issue", **arguments).status == "not_applied"
