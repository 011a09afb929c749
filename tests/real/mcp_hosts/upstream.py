"""The tools that the conformance suite asks for, as an upstream on the official SDK."""

import anyio
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

TEXT = {"type": "text", "text": "Some words."}
IMAGE = {"type": "image", "data": "iVBORw0KGgo=", "mimeType": "image/png"}
AUDIO = {"type": "audio", "data": "UklGRg==", "mimeType": "audio/wav"}
FILE = {"type": "resource", "resource": {"uri": "test://a", "mimeType": "text/plain", "text": "A"}}
RESULTS = {
    "simple_text": {"content": [TEXT]},
    "image_content": {"content": [IMAGE]},
    "audio_content": {"content": [AUDIO]},
    "embedded_resource": {"content": [FILE]},
    "multiple_content_types": {
        "content": [TEXT, IMAGE, FILE],
        "structuredContent": {"width": 1},
        "_meta": {"example.com/trace": "t-1"},
    },
    "error_handling": {"content": [TEXT], "isError": True},
}
TOOLS = RESULTS | {"write": RESULTS["multiple_content_types"]}


async def list_tools(context, params):
    tools = [types.Tool(name=name, input_schema={"type": "object"}) for name in TOOLS]
    return types.ListToolsResult(tools=tools)


async def call_tool(context, params):
    return types.CallToolResult.model_validate(TOOLS[params.name])


async def main():
    server = Server("test", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    anyio.run(main)
