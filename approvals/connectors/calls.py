"""A call to a provider and its reply: a send, a probe, a read, a fact or a page of records."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, ClassVar

from approvals.connectors.masks import Mask
from approvals.connectors.placeholders import Inputs
from approvals.connectors.templates import Template


class Form(Enum):
    """What a reply says by its protocol alone, before any condition has read it."""

    SUCCESS = auto()
    #: Taken, and not yet done.
    ACCEPTED = auto()
    ERROR = auto()
    #: An error that a proxy or a crash can give after the work was done.
    INCONCLUSIVE = auto()
    #: The token from `auth` was turned away.
    TOKEN_REFUSED = auto()


@dataclass(frozen=True)
class Reply:
    form: Form
    #: What conditions see. Nothing in it is masked.
    data: Mapping[str, Any]
    #: What is recorded of a success.
    result: Any
    #: A sentence for people.
    summary: str
    #: Whether `rejected_on` lists it.
    listed: bool = False
    #: What makes a success look like a failure, apart from the fields of its body.
    warning: str | None = None
    #: Whether it answers a question in full, as a 200 does.
    answers: bool = False
    #: Whether it plainly says that there is no such record, as a 404 does.
    missing: bool = False
    too_long: bool = False
    retry_after: float | None = None


class ProtocolError(Exception):
    """An MCP server answered a call with an error of JSON-RPC or HTTP, in place of a result."""

    def __init__(
        self,
        code: int,
        message: str,
        data: Any = None,
        status: int | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.code, self.data, self.status, self.retry_after = code, data, status, retry_after


class Call(ABC):
    #: The names that a condition on its reply can use.
    NAMES: ClassVar[tuple[str, ...]]
    #: The one of them that tells an error from an answer.
    STATUS: ClassVar[str]

    mask: Mask

    @property
    @abstractmethod
    def templates(self) -> list[Template]: ...

    @property
    @abstractmethod
    def destination(self) -> str:
        """The name of the host or upstream that it goes to. It holds no credential."""

    @property
    def selecting(self) -> list[Template]:
        """The templates that choose which record it is about."""
        return self.templates

    @property
    @abstractmethod
    def seconds(self) -> float:
        """The longest that it takes, with signing in and connecting."""

    @property
    def has_a_precondition(self) -> bool:
        """Whether it asks the destination to refuse it if a fact has changed."""
        return False

    @abstractmethod
    def payload(self, inputs: Inputs) -> Any:
        """Return the JSON value that it carries."""

    @abstractmethod
    def check(self, inputs: Inputs) -> None:
        """Raise `InvalidInput`, naming the field, if the inputs would not arrive as they are."""

    @abstractmethod
    def text(self, inputs: Inputs) -> str:
        """Write it out for people."""

    @abstractmethod
    def make(self, inputs: Inputs) -> Reply:
        """Make it once. `NotSent` means that nothing left; any other error leaves that open."""

    @abstractmethod
    def pasted(self, text: bytes) -> Reply:
        """Read a reply that a person has saved."""

    @abstractmethod
    def answer(self, reply: Reply) -> Any:
        """Return what an agent gets for a read, or raise."""

    def ask(self, inputs: Inputs) -> Reply:
        """Make a call that changes nothing, and so can be repeated with a fresh token."""
        reply = self.make(inputs)
        return self.make(inputs) if reply.form is Form.TOKEN_REFUSED else reply


def form_of_error(status: int) -> Form:
    conclusive = status == 503 or (status < 500 and status != 408)
    return Form.ERROR if conclusive else Form.INCONCLUSIVE
