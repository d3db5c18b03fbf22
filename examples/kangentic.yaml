# Kangentic at one lasting address. Publish it with tls or a tunnel: see docs/deployment.md.
listen: 127.0.0.1:8780
auth:
  password: ${POSTERN_PASSWORD}
upstreams:
  board:
    type: kangentic
    project_dir: ${KANGENTIC_PROJECT}   # the folder that holds .kangentic
policy:
  settings:
    kangentic:
      projects: {board: [docs-site]}    # what may be reached besides that project
      refuse_agent_start: true          # clients plan the work; a person starts the agents
