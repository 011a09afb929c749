"""The shape of actions.toml. Whatever is not understood is an error, never ignored. Pure."""

import tomllib
from typing import Annotated, Any, Literal

import pydantic

from approvals import tomlfiles
from approvals.tomlfiles import Table
from effects import canonical
from effects.contracts import MAX_SECONDS, EffectContract
from effects.errors import InvalidInput

MAX_BYTES = 256 * 1024
# As for an action in Python: longer than most providers take to answer.
DEFAULT_TIMEOUT_SECONDS = 30
# A send holds one of the worker's few threads for as long as it waits.
MAX_TIMEOUT_SECONDS = 3600

Seconds = Annotated[float, pydantic.Field(gt=0, le=MAX_SECONDS)]
Timeout = Annotated[float, pydantic.Field(gt=0, le=MAX_TIMEOUT_SECONDS)]


class Money(Table):
    amount: str
    currency: str


class CommonKeys(Table):
    """The keys that HTTP actions and MCP tools share. Pages and the policy read them."""

    title: str = ""
    description: str = ""
    money: Money | None = None
    payee: str | None = None
    business_key: list[str] = []


class Send(Table):
    url: str
    method: Literal["POST", "PUT", "PATCH", "DELETE"] = "POST"
    headers: dict[str, str] = {}
    format: Literal["json", "form"] = "json"
    body: dict[str, Any] | None = None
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
    header: str
    lifetime_seconds: Seconds | None = EffectContract.key_lifetime_seconds


class Probe(Table):
    url: str
    headers: dict[str, str] = {}
    match: dict[str, Any]
    items: str | None = None


class HttpDefinition(CommonKeys):
    arguments: dict[str, Any] = pydantic.Field(alias="schema")
    send: Send
    idempotency: Idempotency | None = None
    probe: Probe | None = None
    timeout_seconds: Timeout = DEFAULT_TIMEOUT_SECONDS
    settle_within_seconds: Seconds = EffectContract.settle_within_seconds


class ToolDefinition(CommonKeys):
    #: An error that begins with one of these means that nothing happened.
    rejected_on: list[str] = []


class UpstreamDefinition(Table):
    command: list[str] = []
    env: dict[str, str] = {}
    url: str | None = None
    headers: dict[str, str] = {}
    reads: list[str] = []
    tools: dict[str, ToolDefinition] = {}
    timeout_seconds: Timeout = DEFAULT_TIMEOUT_SECONDS


class Definitions(Table):
    actions: dict[str, HttpDefinition] = {}
    upstreams: dict[str, UpstreamDefinition] = {}


def parse(source: bytes) -> Definitions:
    """Read actions.toml. An error names the key, never its value, which could be a secret."""
    text = tomlfiles.normalise(source, "The file", MAX_BYTES)
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"This is not valid TOML: {error}") from None
    canonical.encode(document)  # TOML also has dates, infinities and NULs.
    return Definitions.read(document)
