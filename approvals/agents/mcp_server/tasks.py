"""A waiting plan as an MCP task. Nothing more is stored: a task's ID is its operation's.

A task never leaves its end state, so it works until its plan is final, through a quarantine too.
"""

import json
from dataclasses import dataclass
from datetime import UTC, datetime

from approvals.agents import protocol
from approvals.agents.mcp_server.messages import RESERVED, Code, Json, Request, RpcError
from approvals.agents.mcp_server.toolbox import Toolbox
from approvals.agents.schemas import MAX_WAIT_SECONDS, Answer
from approvals.statuses import Status
from effects.errors import CounterfoilError

EXTENSION = f"{RESERVED}tasks"
_POLL_MILLISECONDS = 1000
_POLL_FOR_PEOPLE_MILLISECONDS = 5000


@dataclass(frozen=True)
class _Tasks:
    toolbox: Toolbox
    request: Request

    def _answer(self, seconds: float = 0) -> Answer:
        operation_id = protocol.checked_id(self.request.text("taskId"))
        return self.toolbox.gateway.wait(
            operation_id, timeout_seconds=seconds, until_question=False
        )


class CoreTasks(_Tasks):
    """The tasks of revision 2025-11-25, where the host asks for one in its call."""

    REVISION = "2025-11-25"
    CAPABILITY: Json = {"cancel": {}, "requests": {"tools": {"call": {}}}}
    OF_WRITES: Json = {"execution": {"taskSupport": "optional"}}

    def start(self, name: str, given: Json) -> Json:
        if not (tool := self.toolbox.write_tool(name)):
            raise RpcError(Code.METHOD_NOT_FOUND, "Only a single write can be a task.")
        answer = self.toolbox.propose(tool, given)
        # This revision has every task begin as working, whatever its first poll will say.
        task = self._task(answer) | {"status": "working"}
        told = {f"{RESERVED}model-immediate-response": task["statusMessage"]}
        return {"task": task, "_meta": told}

    def get(self) -> Json:
        return self._task(self._answer())

    def result(self) -> Json:
        answer = self._answer(MAX_WAIT_SECONDS)
        if not answer.final:  # A person may take days, and each waiter holds a thread.
            message = f"The task is still working, so poll tasks/get. {_message(answer)}"
            raise RpcError(Code.INTERNAL_ERROR, message)
        result = self.toolbox.result(answer)
        related = {f"{RESERVED}related-task": {"taskId": answer.operation_id}}
        return result | {"_meta": result.get("_meta", {}) | related}

    def cancel(self) -> Json:
        if not (answer := self._answer()).final:
            answer = self.toolbox.gateway.withdraw(answer.operation_id)
            if answer.status is Status.WITHDRAWN:
                return self._task(answer)
        raise RpcError(Code.INVALID_PARAMS, f"The task has ended. {_message(answer)}")

    def _task(self, answer: Answer) -> Json:
        return _task(answer) | {"ttl": None, "pollInterval": _poll_milliseconds(answer)}


class ExtensionTasks(_Tasks):
    """The tasks extension of 2026-07-28, where the server chooses, if the host declares it."""

    def start(self, name: str, given: Json) -> Json:
        if not (tool := self.toolbox.write_tool(name)):
            return self.toolbox.call(name, given)
        answer = self.toolbox.propose(tool, given)
        if answer.status is not Status.AWAITING_APPROVAL:
            answer = self.toolbox.after_waiting(answer)
        if answer.at_rest:
            return self.toolbox.result(answer)
        return self._task(answer) | {"resultType": "task"}

    def get(self) -> Json:
        answer = self._answer()
        task = self._task(answer)
        if task["status"] == "completed":
            task["result"] = self.toolbox.result(answer) | {"resultType": "complete"}
        return task

    def update(self) -> Json:
        """Ignore the input, since no task asks for any: a host cannot approve."""
        self._answer()
        return {}

    def cancel(self) -> Json:
        """Withdraw the plan if there is still time. The next poll says whether there was."""
        try:
            self.toolbox.gateway.withdraw(self._answer().operation_id)
        except CounterfoilError as error:
            if error.code != "conflict":
                raise
        return {}

    def _answer(self, seconds: float = 0) -> Answer:
        if not self.request.declares(EXTENSION):
            data: Json = {"requiredCapabilities": {"extensions": {EXTENSION: {}}}}
            message = f"Declare the extension {EXTENSION} in this request."
            raise RpcError(Code.MISSING_CAPABILITY, message, data, status=400)
        return super()._answer(seconds)

    def _task(self, answer: Answer) -> Json:
        return _task(answer) | {"ttlMs": None, "pollIntervalMs": _poll_milliseconds(answer)}


def _task(answer: Answer) -> Json:
    ended = "cancelled" if answer.status is Status.WITHDRAWN else "completed"
    created_at = answer.created_at or datetime.now(UTC)  # The first release's gateway has none.
    changes = [each.replied_at or each.asked_at for each in answer.questions]
    return {
        "taskId": answer.operation_id,
        "status": ended if answer.final else "working",
        "statusMessage": _message(answer),
        "createdAt": created_at.isoformat(),
        "lastUpdatedAt": (answer.ended_at or max(changes, default=created_at)).isoformat(),
    }


def _message(answer: Answer) -> str:
    status = f"Operation {answer.operation_id} is {answer.status}. {answer.detail} {answer.next}"
    asked = (
        f"Question {each.id}, from {each.asked_by}: {json.dumps(each.text, ensure_ascii=False)}"
        for each in answer.open_questions
    )
    return " ".join([status, *asked])


def _poll_milliseconds(answer: Answer) -> int:
    needs_person = answer.status in (Status.AWAITING_APPROVAL, Status.QUARANTINED)
    return _POLL_FOR_PEOPLE_MILLISECONDS if needs_person else _POLL_MILLISECONDS
