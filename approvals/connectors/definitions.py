"""The shape of actions.toml. Whatever is not understood is an error, never ignored. Pure."""

import re
import tomllib
from typing import Annotated, Any, Literal

import pydantic

from approvals import tomlfiles
from approvals.hints import Hints
from approvals.tomlfiles import Table
from effects import canonical
from effects.contracts import MAX_SECONDS, EffectContract
from effects.errors import InvalidInput

MAX_BYTES = 256 * 1024
# As for an action in Python: longer than most providers take to answer.
DEFAULT_TIMEOUT_SECONDS = 30
# A send holds one of the worker's few threads for as long as it waits.
MAX_TIMEOUT_SECONDS = 3600
TOOL_REPLY_NAMES = ("is_error", "code", "status", "body", "text")

Seconds = Annotated[float, pydantic.Field(gt=0, le=MAX_SECONDS)]
Timeout = Annotated[float, pydantic.Field(gt=0, le=MAX_TIMEOUT_SECONDS)]
AtOnce = Annotated[int, pydantic.Field(ge=1)]


class Auth(Table):
    """OAuth2 client credentials."""

    token_url: str
    client_id: str
    client_secret: str
    scope: str | None = None
    audience: str | None = None


class Money(Table):
    amount: str
    currency: str
    unit: Literal["minor", "major"] = "minor"
    #: The currencies to which the provider gives other decimal places than ISO 4217 does.
    decimals: dict[str, Annotated[int, pydantic.Field(ge=0, le=8)]] = {}


class Conditions(Table):
    """How to read the reply to a write, in CEL."""

    applied_when: str | None = None
    pending_when: str | None = None
    refused_when: str | None = None
    retry_when: str | None = None
    reference: str | None = None


class Send(Conditions):
    url: str
    method: Literal["POST", "PUT", "PATCH", "DELETE"] = "POST"
    headers: dict[str, str] = {}
    auth: str | None = None
    format: Literal["json", "form", "none"] = "json"
    body: Any = None
    rejected_on: list[int] = []

    @pydantic.field_validator("method", mode="before")
    @classmethod
    def _upper_case(cls, method: object) -> object:
        return method.upper() if isinstance(method, str) else method

    @pydantic.field_validator("rejected_on")
    @classmethod
    def _only_refusals(cls, statuses: list[int]) -> list[int]:
        for status in statuses:
            if not 400 <= status <= 499 or status == 408:
                raise ValueError(
                    f"{status} cannot show that nothing happened. List 4xx statuses other than 408"
                )
        return sorted(set(statuses))


class Idempotency(Table):
    header: str | None = None
    lifetime_seconds: Seconds | None = EffectContract.key_lifetime_seconds


class Lookup(Table):
    """A call that changes nothing: a GET, or a read tool of the same upstream."""

    url: str | None = None
    headers: dict[str, str] = {}
    auth: str | None = None
    tool: str | None = None
    arguments: dict[str, Any] = {}


class FactsDefinition(Lookup):
    values: dict[str, str]
    recheck: list[str] | None = None
    #: Those that earlier steps of a sequence are expected to change.
    changed_in_sequence: list[str] = []
    #: A condition that must hold whenever the facts are read.
    valid_when: str | None = None


class ProbeDefinition(Lookup):
    match: dict[str, Any] | None = None
    found_when: str | None = None
    refused_when: str | None = None
    items: str | None = None


class RecordsDefinition(Lookup):
    items: str
    values: dict[str, str]
    applied_when: str | None = None
    next: str | None = None


class CommonKeys(Table):
    """The keys that reads and writes share."""

    title: str = ""
    description: str = ""
    at_once: AtOnce | None = None
    #: JSON pointers to the fields of a result that are not recorded.
    hide: list[str] = []


class WarningDefinition(Table):
    when: str
    text: str


class WriteKeys(CommonKeys, Hints):
    """The keys that HTTP actions and MCP tools share."""

    money: Money | None = None
    payee: str | None = None
    business_key: list[str] = []
    business_key_exact: bool = False
    idempotency: Idempotency | None = None
    facts: FactsDefinition | None = None
    probe: ProbeDefinition | None = None
    records: RecordsDefinition | None = None
    sets_state: bool = False
    #: The arguments that a step of a sequence may take from an earlier step's result.
    from_results: list[str] = []
    settle_within_seconds: Seconds = EffectContract.settle_within_seconds
    warnings: list[WarningDefinition] = []

    @property
    def reference_argument(self) -> str | None:
        return self.reference


class HttpDefinition(WriteKeys):
    arguments: dict[str, Any] = pydantic.Field(alias="schema")
    send: Send
    timeout_seconds: Timeout = DEFAULT_TIMEOUT_SECONDS


class ReadDefinition(CommonKeys):
    arguments: dict[str, Any] = pydantic.Field(alias="schema")
    url: str
    headers: dict[str, str] = {}
    auth: str | None = None
    timeout_seconds: Timeout = DEFAULT_TIMEOUT_SECONDS


class ToolDefinition(WriteKeys, Conditions):
    #: An error that begins with one of these means that nothing happened.
    rejected_on: list[str] = []
    #: Arguments that the definition fills in, such as one that carries the key.
    arguments: dict[str, Any] = {}

    @property
    def reference_argument(self) -> str | None:
        """A tool's `reference` names an argument, or else is an expression about the reply."""
        is_a_name = re.fullmatch(r"[^\W\d][\w-]*", self.reference or "")
        return self.reference if is_a_name and self.reference not in TOOL_REPLY_NAMES else None

    @property
    def conditions(self) -> Conditions:
        return self.model_copy(update={"reference": None}) if self.reference_argument else self


class UpstreamDefinition(Conditions):
    command: list[str] = []
    env: dict[str, str] = {}
    url: str | None = None
    headers: dict[str, str] = {}
    auth: str | None = None
    reads: list[str] = []
    tools: dict[str, ToolDefinition] = {}
    timeout_seconds: Timeout = DEFAULT_TIMEOUT_SECONDS
    at_once: AtOnce | None = None


class Definitions(Table):
    actions: dict[str, HttpDefinition] = {}
    reads: dict[str, ReadDefinition] = {}
    upstreams: dict[str, UpstreamDefinition] = {}
    auth: dict[str, Auth] = {}


def parse(source: bytes) -> Definitions:
    """Read actions.toml. An error names the key, never its value, which could be a secret."""
    text = tomlfiles.normalise(source, "The file", MAX_BYTES)
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"This is not valid TOML: {error}") from None
    canonical.encode(document)  # TOML also has dates, infinities and NULs.
    return Definitions.read(document)
