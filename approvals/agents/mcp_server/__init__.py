"""The agent's actions as MCP tools, for `/mcp` and `counterfoil mcp`. No tool can approve.

The official SDK is not used here: it serves only ASGI, has no tasks, and lets a repeated key pass.
"""
