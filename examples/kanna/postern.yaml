# Kanna on a server with a public name; docs/kanna-vps.md has the steps.
# Whoever signs in can have an agent run any command as the user kanna.
public_url: https://mcp.example.com
data_dir: /var/lib/postern
tls:
  acme: {email: ops@example.com}
auth:
  password: ${POSTERN_PASSWORD}
upstreams:
  kanna:
    type: kanna
    url: http://127.0.0.1:3210
    password: ${KANNA_PASSWORD}
    attribute: true
policy:
  settings:
    kanna:
      project_roots: [/srv/projects]
