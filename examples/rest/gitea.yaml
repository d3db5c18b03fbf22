# A Gitea on this machine, behind Postern. docs/rest.md walks through this file.
listen: 127.0.0.1:8780
auth: {password: "${POSTERN_PASSWORD}"}
upstreams:
  git:
    type: openapi
    url: http://127.0.0.1:3000/api/v1
    document: http://127.0.0.1:3000/swagger.v1.json
    headers: {Authorization: "Bearer ${GITEA_TOKEN}"}
    operations: {deny: ["tag:admin", "* /users/{username}/tokens*"]}
policy:
  paths: [policy]
