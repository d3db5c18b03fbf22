# In a container, behind a load balancer that ends TLS. Other peers get 403.
listen: ":8780"
public_url: https://mcp.example.com
data_dir: /var/lib/postern
trusted_proxies: [10.0.0.0/24]
auth:
  password: ${POSTERN_PASSWORD}
upstreams:
  app: {type: mcp, url: "http://app:3000/mcp"}
