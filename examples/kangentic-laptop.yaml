# On the laptop: finds Kangentic after each launch, and applies its guards. docs/kangentic.md has the steps.
listen: 127.0.0.1:8780
upstreams:
  board:
    type: kangentic
    project_dir: ${KANGENTIC_PROJECT}   # the folder that holds .kangentic
