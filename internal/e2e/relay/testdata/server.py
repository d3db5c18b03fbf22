"""A server of the Python SDK: server.py stdio, or server.py (stateless | sessions | sse) PORT."""

import sys

from mcp.server.fastmcp import FastMCP

mode = sys.argv[1]
port = 0 if mode == "stdio" else int(sys.argv[2])
server = FastMCP("python", host="127.0.0.1", port=port, stateless_http=mode == "stateless", log_level="WARNING")


@server.tool()
def add(a: int, b: int) -> int:
    print("adding", flush=True)
    return a + b


server.run(mode if mode in ("stdio", "sse") else "streamable-http")
