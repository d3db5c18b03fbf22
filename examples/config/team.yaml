# A team with a token each (`postern token create NAME --group support`), and guards that need no Rego.
public_url: https://mcp.example.com
data_dir: /var/lib/postern
tls:
  acme: {email: ops@example.com}
policy:
  settings:
    read_only: ["group:support"]
    calls_per_minute: 120
    tools:
      - {deny: ["delete_*"], except_callers: ["group:admins"]}
    caps:
      - {name: new-tasks, tools: [add_task], max: 50, per: 24h}
    sizes:
      - {tools: [add_task], arguments: {title: 200, notes: 4000}}
upstreams:
  board: {type: mcp, url: "http://127.0.0.1:3000/mcp"}
  docs:
    type: mcp
    url: http://127.0.0.1:3001/mcp
    headers: {X-Key: "${DOCS_KEY}"}
    prefix: docs_
