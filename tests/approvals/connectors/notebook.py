"""A small MCP server that misbehaves on request. It keeps its effects in the current folder.

It speaks the protocol itself, so it starts at once and can break rules that the SDK would keep.
"""

import json
import os
import sys
import time
from pathlib import Path

TEXT = {"type": "object", "required": ["text"], "properties": {"text": {"type": "string"}}}


def answer(request, folder):
    """The reply to a request, or None to give none."""
    method, params = request["method"], request.get("params", {})
    if method == "initialize":
        info = {"name": "notebook", "version": "1"}
        result = {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": info}
    elif method == "tools/list":
        result = listing(folder, params.get("cursor"))
    elif method == "tools/call" and (code := asked_for_error(params["arguments"])):
        return {"jsonrpc": "2.0", "id": request["id"], "error": {"code": code, "message": "Nope"}}
    elif method == "tools/call":
        result = call(params["name"], params["arguments"], folder)
    else:
        return {"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32601, "message": "No"}}
    return result and {"jsonrpc": "2.0", "id": request["id"], "result": result}


def asked_for_error(arguments):
    text = str(arguments.get("text"))
    return int(text) if text.startswith("-32") else None


def listing(folder, cursor):
    changed = folder / "schema.json"
    schema = json.loads(changed.read_text()) if changed.exists() else TEXT
    if cursor is not None:
        reads = ["environment", *(["list"] if (folder / "has-list").exists() else [])]
        return {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in reads]}
    append = {"name": "append", "inputSchema": schema, "annotations": {"readOnlyHint": True}}
    return {"tools": [append], "nextCursor": ""}


def call(tool, arguments, folder):
    if tool == "environment":
        return {"content": [], "structuredContent": {"pid": os.getpid(), "env": dict(os.environ)}}
    if tool == "list" and (error := folder / "list-error").exists():
        return {"content": [{"type": "text", "text": error.read_text()}], "isError": True}
    if tool == "list":
        notes = (folder / "notes").read_text().splitlines() if (folder / "notes").exists() else []
        return {"content": [{"type": "text", "text": json.dumps({"notes": notes})}]}
    text = arguments["text"]
    if text == "slow":
        time.sleep(2)
    if not text.startswith(("Refused", "Error")):
        with (folder / "notes").open("a") as notes:
            notes.write(" ".join(arguments.values()) + "\n")
    if text == "die":
        sys.exit()
    if text == "ask again":
        return {"resultType": "input_required", "requestState": "again"}
    said = {"flood": "x" * 4_000_000, "garble": "a\x00\ud800", "Error": "Error: no table"}
    said = said.get(text, text)
    failed = text.startswith(("Refused", "Broke"))
    return text != "keep silent" and {
        "content": [{"type": "text", "text": said}],
        "isError": failed,
    }


if __name__ == "__main__":
    with Path("starts").open("a") as starts:
        starts.write(f"{os.getpid()}\n")
    print("Welcome, which is not JSON", flush=True)
    print("[12:00] INFO  Some chatter\n    and more chatter", file=sys.stderr)
    print("Using", os.environ.get("NOTES_KEY"), file=sys.stderr, flush=True)
    for line in sys.stdin:
        if "cancelled" in (request := json.loads(line))["method"]:
            Path("cancelled").touch()
        if "id" in request and (reply := answer(request, Path())):
            print(json.dumps(reply), flush=True)
    if "--stay" in sys.argv:
        time.sleep(120)
