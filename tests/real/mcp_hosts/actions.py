"""The one tool of the conformance suite that no upstream can give: its name has no prefix."""

import approvals
from approvals.traits import Traits


@approvals.register
class Greet(Traits, approvals.Action):
    name, read_only, source = "greet", True, "mcp"

    class Arguments(approvals.Arguments):
        name: str

    def query(self, arguments):
        return {"content": [{"type": "text", "text": f"Hello, {arguments['name']}!"}]}
