# An app that has no OpenAPI document: three routes of Home Assistant's REST API.
listen: 127.0.0.1:8780
auth: {password: "${POSTERN_PASSWORD}"}
upstreams:
  home:
    type: openapi
    url: http://127.0.0.1:8123/api
    headers: {Authorization: "Bearer ${HOME_TOKEN}"}
    routes:
      lamp_state: {get: "/states/{entity}", description: "One lamp's state, such as that of light.kitchen."}
      lamp_history: {get: "/history/period?filter_entity_id={entity}{&end_time}", description: "A lamp's last day."}
      lamp_on: {post: /services/light/turn_on, description: 'Turns a lamp on. The body is {"entity_id": "light.kitchen"}.'}
