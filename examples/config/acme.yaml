# A server with a public name. Postern listens on 443 and 80, and gets its
# certificate from Let's Encrypt, which accepts that authority's terms.
public_url: https://mcp.example.com
data_dir: /var/lib/postern
tls:
  acme: {email: ops@example.com}
auth:
  password: ${POSTERN_PASSWORD}
upstreams:
  app: {type: mcp, url: "http://127.0.0.1:3000/mcp"}
