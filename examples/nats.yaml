# An operator's agent watches a NATS bus. People sign in at a Supabase project,
# and a proxy on this machine ends TLS.
listen: 127.0.0.1:8780
public_url: https://mcp.example.com
trusted_proxies: [127.0.0.1]
auth:
  issuers:
    - url: ${SUPABASE_URL}/auth/v1
      # Every user of the project has this audience, so the client and the rule below narrow it.
      audience: authenticated
      clients: ["${SUPABASE_CLIENT_ID}"]
      scopes: [openid, email]           # Supabase refuses scopes of ours
      add_scopes: [mcp:read]
      groups_claim: app_metadata.groups # only administrators can edit app_metadata
upstreams:
  bus:
    type: nats
    url: ${NATS_URL}                    # such as wss://bus.example.com/nats
    user: observer
    password: ${NATS_PASSWORD}
    subjects: ["fleet.>", "events.>"]
    deny_subjects: ["events.mail.>"]
policy:
  settings:
    tools:
      - {except_callers: ["group:operators"], allow: [whoami]}
    calls_per_minute: 60
    masks: {paths: [payload.owner.phone]}
