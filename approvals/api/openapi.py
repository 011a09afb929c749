"""The parts of the OpenAPI document that ninja cannot infer: errors, and request bodies."""

from http import HTTPStatus
from typing import Any

from ninja import NinjaAPI
from pydantic import BaseModel

from approvals.agents.schemas import Problem, Proposal, Query, Reply, SequenceProposal
from approvals.api import problems
from approvals.files import attachments
from approvals.lifecycle.propose import MAX_NOTE_CHARACTERS, OPERATION_ID
from approvals.sequences.propose import STEP_ID

_REFERENCE = "#/components/schemas/{model}"
_ANY_ROUTE = (401, 429, 500, 503)
_ANY_BODY = (400, 413, 422)
_BYTES = {"type": "string", "format": "binary"}
FILE_BODY = {
    "requestBody": {"required": True, "content": {"application/octet-stream": {"schema": _BYTES}}}
}


def extra(*statuses: int, body: type[BaseModel] | None = None) -> dict[str, Any]:
    """Build a route's `openapi_extra`, given its error statuses beyond the usual ones."""
    every = sorted({*statuses, *_ANY_ROUTE, *(_ANY_BODY if body else ())})
    spec: dict[str, Any] = {"responses": {status: _problem(status) for status in every}}
    if body:
        content = {"application/json": {"schema": _reference(body)}}
        spec["requestBody"] = {"required": True, "content": content}
    return spec


def document(api: NinjaAPI) -> dict[str, Any]:
    spec = api.get_openapi_schema()
    operations = {
        each["operationId"]: each for path in spec["paths"].values() for each in path.values()
    }
    schemas = spec["components"]["schemas"]
    for model in (Problem, Proposal, Query, Reply, SequenceProposal):
        schemas[model.__name__] = model.model_json_schema(ref_template=_REFERENCE)
        schemas |= schemas[model.__name__].pop("$defs", {})
    # `propose` enforces these limits, not the schema, so that they hold for every caller.
    for route, body in (("propose", "Proposal"), ("propose_sequence", "SequenceProposal")):
        (new_id,) = operations[route]["parameters"]
        new_id["schema"]["pattern"] = f"^{OPERATION_ID.pattern}$"
        schemas[body]["properties"]["note"]["maxLength"] = MAX_NOTE_CHARACTERS
    schemas["Step"]["properties"]["id"]["pattern"] = f"^{STEP_ID.pattern}$"
    schemas["Reply"]["properties"]["text"] |= {"minLength": 1, "maxLength": MAX_NOTE_CHARACTERS}
    attachment = schemas["Attachment"]["properties"]
    attachment["name"] |= {"minLength": 1, "maxLength": attachments.MAX_NAME_CHARACTERS}
    attachment["sha256"]["pattern"] = f"^{attachments.SHA256.pattern}$"
    return spec


def _problem(status: int) -> dict[str, Any]:
    codes = ", ".join(f"`{code}`" for code, number in problems.STATUSES.items() if number == status)
    return {
        "description": f"{HTTPStatus(status).phrase}: {codes}",
        "content": {problems.MEDIA_TYPE: {"schema": _reference(Problem)}},
    }


def _reference(model: type[BaseModel]) -> dict[str, str]:
    return {"$ref": _REFERENCE.format(model=model.__name__)}
