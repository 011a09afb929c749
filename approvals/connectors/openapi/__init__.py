"""Turn operations of an OpenAPI 3 or Swagger 2 document into the text of an actions.toml.

The document is untrusted. It chooses no variable and no placeholder, and makes nothing be fetched.
"""

from approvals.connectors import building, oauth
from approvals.connectors.catalogue import DefinitionError
from approvals.connectors.definitions import MAX_BYTES, parse
from approvals.connectors.openapi import output, sources
from approvals.connectors.openapi.access import Access
from approvals.connectors.openapi.document import Document
from approvals.connectors.openapi.drafts import Draft
from effects.errors import InvalidInput
from effects.text import visible


def definitions(source: str, operation_ids: list[str]) -> str:
    """Return the definitions of some operations of the document in a file or at a URL.

    An operation is named by its ID, or by its method and path, as in `POST /pets`.
    """
    what = "the document"
    try:
        document = Document(sources.load(source), sources.public_address(source))
        if not operation_ids:
            raise InvalidInput("No operation is named.")
        access, drafts = Access(document, sources.provider(source)), {}
        for what in operation_ids:
            operation = document.operation(what)
            drafts[operation.method, operation.path] = Draft(document, operation, access)
        what = ", ".join(operation_ids)
        return _checked(output.text(access, list(drafts.values())))
    except InvalidInput as error:
        cause = str(error)
    except UnicodeEncodeError:
        cause = "It holds a broken character, such as half of a surrogate pair."
    except RecursionError:
        cause = "It is nested too deeply."
    raise DefinitionError(visible(f"Cannot import {what}: {cause}"))


def _checked(text: str) -> str:
    """Build the actions as a start would, so that what is printed is known to load."""
    if len(source := text.encode()) > MAX_BYTES:
        raise InvalidInput(f"The result is too large for actions.toml, at {len(source):,} bytes.")
    tables = parse(source)
    tokens = {name: oauth.Token(name, table) for name, table in tables.auth.items()}
    for name, action in tables.actions.items():
        building.http_action(name, action, tokens)
    for name, read in tables.reads.items():
        building.http_read(name, read, tokens)
    return text
