# Edit this, then: sudo systemctl enable --now postern
# Variables come from /etc/postern/postern.env. More examples: /usr/share/doc/postern/examples.
data_dir: /var/lib/postern

# Without these, Postern serves plain HTTP on 127.0.0.1:8780.
# With them it gets a certificate from Let's Encrypt, which accepts that authority's terms.
# public_url: https://mcp.example.com
# tls:
#   acme: {email: ops@example.com}

# Without a password, clients get 404 until there is a token:
#   sudo -u postern postern token create NAME --config /etc/postern/postern.yaml
# auth:
#   password: ${POSTERN_PASSWORD}

upstreams:
  app: {type: mcp, url: "http://127.0.0.1:3000/mcp"}
