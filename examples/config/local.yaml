# Clients on the same machine: plain HTTP on 127.0.0.1:8780.
auth:
  password: ${POSTERN_PASSWORD}
upstreams:
  app: {type: mcp, url: "http://127.0.0.1:3000/mcp"}
