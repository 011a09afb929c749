"""Actions without Python: HTTP calls and the tools of MCP servers, as actions.toml names them."""
