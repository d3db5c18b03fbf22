// Lists the tools and calls one with the official client, which checks the result against the listed outputSchema.
const { Client } = require('@modelcontextprotocol/sdk/client/index.js');
const { StreamableHTTPClientTransport } = require('@modelcontextprotocol/sdk/client/streamableHttp.js');

(async () => {
  const client = new Client({ name: 'masking', version: '1' });
  const headers = { Authorization: `Bearer ${process.env.TOKEN}` };
  await client.connect(new StreamableHTTPClientTransport(new URL(process.argv[2]), { requestInit: { headers } }));
  await client.listTools();
  console.log(JSON.stringify((await client.callTool({ name: 'customer', arguments: {} })).structuredContent));
  await client.close();
})();
