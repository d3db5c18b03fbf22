# A Kanna agent answers a Zalo account's messages, under guardrails. See docs/inbox.md.
# Give the agent /mcp/inbox as an MCP server, with the token from `postern token create agent`.
timezone: Asia/Ho_Chi_Minh
auth:
  admin_password: ${POSTERN_ADMIN}
notify: {webhook: "${NTFY_URL}", format: ntfy}
upstreams:
  zalo:
    type: mcp
    url: ${ZALO_URL}    # its /mcp, on loopback
    headers: {Authorization: "Bearer ${ZALO_TOKEN}"}
  kanna: {type: kanna, url: "http://127.0.0.1:3210", password: "${KANNA_PASSWORD}"}
sources:
  chats:
    upstream: zalo
    preset: zalo
    handler:
      project: ${KANNA_PROJECT}
      instruction: You answer for a small bakery. Opening hours and prices are in README.md.
    autonomy: auto    # for the contacts that you allow in the console; for the others it asks
    guardrails:
      confidence: 0.9
      quiet_hours: ["22:00-07:00"]
policy:
  settings:
    tools:
      - {callers: ["token:agent"], allow: ["inbox_*"]}
