"""The API's request and response bodies. The client uses them too, so they need no Django."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from approvals.plans import MAX_ATTACHMENTS, MAX_STEPS
from approvals.statuses import Outcome, Status

# Proxies and clients commonly give up on a silent request after 30 seconds.
MAX_WAIT_SECONDS = 25
MAX_FILE_BYTES = 10 * 1024 * 1024


class Query(BaseModel):
    """The arguments of a read-only action."""

    model_config = ConfigDict(strict=True, extra="forbid")

    arguments: dict[str, Any]


class Attachment(BaseModel):
    """A file of the agent's, for the approver to see."""

    model_config = ConfigDict(strict=True, extra="forbid")

    name: str
    sha256: str = Field(description="As `POST /files` answered.")


class Write(BaseModel):
    """An action with its arguments."""

    model_config = ConfigDict(strict=True, extra="forbid")

    action: str
    arguments: dict[str, Any]
    attachments: list[Attachment] | None = Field(
        None, max_length=MAX_ATTACHMENTS, description="Part of the plan, but not sent."
    )


class Proposal(Write):
    """A write that an agent asks for."""

    note: str | None = Field(None, description="Why, for the approver. Not part of the plan.")


class Step(Write):
    """One write of a sequence.

    In an argument that the action lists in `from_results`, `{"$from": STEP, "pointer": POINTER}`
    stands for a value in an earlier step's result. An undo may also refer to its own step.
    """

    id: str = Field(description="Your name for it, unique in the sequence.")
    undo: Write | None = Field(None, description="Sent if a later step ends without effect.")


class SequenceProposal(BaseModel):
    """Writes that are approved together, and sent in order."""

    model_config = ConfigDict(strict=True, extra="forbid")

    steps: list[Step] = Field(min_length=1, max_length=MAX_STEPS)
    note: str | None = Field(None, description="Why, for the approver. Not part of any plan.")


class Reply(BaseModel):
    """An agent's reply to an approver's question."""

    model_config = ConfigDict(strict=True, extra="forbid")

    text: str = Field(description="For the approver. Not part of the plan.")
    question: int | None = Field(
        None, description="The question's `id`. By default, the oldest one without a reply."
    )


class Question(BaseModel):
    """What an approver has asked the agent about a plan."""

    model_config = ConfigDict(frozen=True)

    id: int = Field(description="Counted from 1 in each operation.")
    text: str
    asked_by: str
    asked_at: datetime
    reply: str | None = Field(description="Null until the agent has replied.")
    replied_at: datetime | None


class Correction(BaseModel):
    """What an operator found had really happened, after the status had become final."""

    model_config = ConfigDict(frozen=True)

    outcome: Status = Field(description="`applied` or `not_applied`.")
    reason: str
    evidence: str
    recorded_by: str
    recorded_at: datetime


class StoredFile(BaseModel):
    """A file that a proposal can now attach."""

    sha256: str = Field(description="SHA-256 of its bytes, in hexadecimal.")
    size: int = Field(description="In bytes.")


class Answer(BaseModel):
    """Where an operation stands."""

    model_config = ConfigDict(frozen=True)

    operation_id: str
    action: str
    status: Status
    final: bool = Field(description="Whether the status can no longer change.")
    replayed: bool = Field(description="Whether this proposal or reply had been recorded before.")
    next: str = Field(description="What to do now, in one sentence meant for a model.")
    reason: str | None = Field(description="A stable code for why it has this status.")
    detail: str = Field(description="The same, in words. Do not parse it.")
    result: Any = Field(description="What the destination answered, once applied; else null.")
    reference: str | None = Field(None, description="The destination's own ID for the effect.")
    url: str = Field(description="The plan's page, for people.")
    plan: str = Field(description="The canonical text of the plan.")
    digest: str = Field(description="SHA-256 of that text in UTF-8, in hexadecimal.")
    created_at: datetime | None = Field(None, description="When the plan was recorded.")
    expires_at: datetime = Field(description="When the plan lapses if it has not been sent.")
    ended_at: datetime | None = Field(None, description="When its status became final.")
    successor: str | None = Field(description="The operation that replaces a superseded one.")
    sequence_id: str | None = Field(None, description="The sequence that it is part of, if any.")
    questions: list[Question] = Field(
        [], description="What approvers have asked. Empty once the plan is admitted or has ended."
    )
    correction: Correction | None = Field(
        None, description="The latest correction. Believe it over `status`, which never changes."
    )

    @property
    def open_questions(self) -> list[Question]:
        """The questions that have no reply yet, the oldest first."""
        return [each for each in self.questions if each.reply is None]

    @property
    def at_rest(self) -> bool:
        """Whether waiting is over: it is final, or has been handed to an operator."""
        return self.final or self.status is Status.QUARANTINED


class StepAnswer(Answer):
    """Where a step of a sequence stands."""

    id: str = Field(description="The step's ID, as it was proposed.")
    undo: Answer | None


class SequenceAnswer(BaseModel):
    """Where a sequence stands."""

    model_config = ConfigDict(frozen=True)

    sequence_id: str
    status: Status | Outcome
    final: bool = Field(description="Whether the status can no longer change.")
    replayed: bool = Field(description="Whether this proposal had been recorded before.")
    next: str = Field(description="What stands and what to do, in one sentence meant for a model.")
    reason: str | None = Field(description="That of the step or undo that decides the status.")
    detail: str = Field(description="The same, in words. Do not parse it.")
    url: str = Field(description="The sequence's page, for people.")
    digest: str = Field(description="What an approval of the sequence is bound to.")
    created_at: datetime
    ended_at: datetime | None = Field(description="When its status became final.")
    steps: list[StepAnswer]

    @property
    def operations(self) -> list[Answer]:
        """Each step, followed by its undo."""
        return [each for step in self.steps for each in (step, step.undo) if each]

    @property
    def open_questions(self) -> list[Question]:
        """Those of all its `operations`. A reply goes to the one that was asked about."""
        return [question for each in self.operations for question in each.open_questions]

    @property
    def at_rest(self) -> bool:
        """Whether waiting is over: it is final, or has been handed to an operator."""
        return self.final or self.status is Status.QUARANTINED


class ActionInfo(BaseModel):
    """An action that this agent's delegation covers."""

    model_config = ConfigDict(frozen=True)

    name: str
    version: str
    title: str
    description: str
    read_only: bool = Field(description="Called under /reads/, with no plan and no approval.")
    arguments_schema: dict[str, Any] = Field(description="A JSON Schema.")
    source: str | None = Field(None, description="`mcp` if its results are an MCP tool's.")
    from_results: list[str] = Field(
        [], description="The arguments that may hold a `$from` in a sequence."
    )


class ActionList(BaseModel):
    actions: list[ActionInfo]


class QueryResult(BaseModel):
    action: str
    result: Any


class Problem(BaseModel):
    """An error, as RFC 9457 has it."""

    type: str
    title: str
    status: int
    code: str = Field(description="A stable code for programs.")
    detail: str = Field(description="The cause, in words. Do not parse it.")
    field: str | None = Field(None, description="The path of the value at fault, if one is.")
