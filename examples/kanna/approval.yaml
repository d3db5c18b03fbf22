# Kanna where reading is free, and every change, a message included, waits for a person.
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
    holds:
      - name: kanna-writes
        upstreams: [kanna]
        risk: write
        message: This can run code on Kanna's host.
