# A certificate from your own authority. Postern serves a renewed pair without a restart.
listen: ":8443"
public_url: https://mcp.corp.example.com:8443
data_dir: /var/lib/postern
tls:
  cert_file: tls/fullchain.pem
  key_file: tls/key.pem
auth:
  password: ${POSTERN_PASSWORD}
upstreams:
  app: {type: mcp, url: "http://127.0.0.1:3000/mcp"}
