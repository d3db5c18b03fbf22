# On the VPS: signs clients in, and reaches the laptop's Postern through an SSH tunnel.
public_url: https://mcp.example.com
data_dir: /var/lib/postern
tls:
  acme: {email: ops@example.com}
auth:
  password: ${POSTERN_PASSWORD}
upstreams:
  board:
    type: mcp
    url: http://127.0.0.1:8781/mcp
    headers: {Authorization: "Bearer ${LAPTOP_TOKEN}"}
