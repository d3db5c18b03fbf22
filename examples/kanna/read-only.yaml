# Kanna to look at: chats, boards, git status and files. No caller can send a message or change anything.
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
policy:
  settings:
    kanna:
      project_roots: [/srv/projects]
    read_only: ["*"]
