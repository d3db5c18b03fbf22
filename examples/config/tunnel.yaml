# A tunnel or reverse proxy on the same machine ends TLS and forwards to 127.0.0.1:8780.
public_url: https://mcp.example.com
data_dir: /var/lib/postern
# Without this every client has the tunnel's address, and they share one throttle.
trusted_proxies: [127.0.0.1]
auth:
  password: ${POSTERN_PASSWORD}
upstreams:
  app: {type: mcp, url: "http://127.0.0.1:3000/mcp"}
