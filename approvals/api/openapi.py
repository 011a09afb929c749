"""What ninja cannot infer for the OpenAPI document: problems, and bodies that we read ourselves."""

from http import HTTPStatus
from typing import Any

from ninja import NinjaAPI
from pydantic import BaseModel

from approvals.agents.schemas import Problem, Proposal, Query
from approvals.api import problems
from approvals.lifecycle.propose import MAX_NOTE_CHARACTERS, OPERATION_ID

_ANY_ROUTE = (401, 429, 500, 503)
_ANY_BODY = (400, 413, 422)


def extra(*statuses: int, body: type[BaseModel] | None = None) -> dict[str, Any]:
    """A route's `openapi_extra`, given the problems that it has beyond the usual ones."""
    every = sorted({*statuses, *_ANY_ROUTE, *(_ANY_BODY if body else ())})
    described: dict[str, Any] = {"responses": {status: _problem(status) for status in every}}
    if body:
        content = {"application/json": {"schema": _reference(body)}}
        described["requestBody"] = {"required": True, "content": content}
    return described


def document(api: NinjaAPI) -> dict[str, Any]:
    described = api.get_openapi_schema()
    operations = {
        each["operationId"]: each for path in described["paths"].values() for each in path.values()
    }
    schemas = described["components"]["schemas"]
    schemas.update({each.__name__: each.model_json_schema() for each in (Problem, Proposal, Query)})
    # `propose` enforces these two, so that they hold on every way in.
    (new_id,) = operations["propose"]["parameters"]
    new_id["schema"]["pattern"] = f"^{OPERATION_ID.pattern}$"
    schemas["Proposal"]["properties"]["note"]["maxLength"] = MAX_NOTE_CHARACTERS
    return described


def _problem(status: int) -> dict[str, Any]:
    codes = ", ".join(f"`{code}`" for code, its in problems.STATUSES.items() if its == status)
    return {
        "description": f"{HTTPStatus(status).phrase}: {codes}",
        "content": {problems.MEDIA_TYPE: {"schema": _reference(Problem)}},
    }


def _reference(model: type[BaseModel]) -> dict[str, str]:
    return {"$ref": f"#/components/schemas/{model.__name__}"}
