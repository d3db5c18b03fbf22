// The TypeScript SDK on both sides of Postern: node sdk.mjs NODE_MODULES
// It prints the URL of a server behind the SDK's own OAuth. Given Postern's URL and a token on a line of its
// standard input, it calls as a client that opens links, and prints each link, and then the result.
import { createRequire } from 'node:module';
import { createInterface } from 'node:readline';

const require = createRequire(`${process.argv[2]}/`);
const sdk = (path) => require(`@modelcontextprotocol/sdk/${path}.js`);

const app = sdk('server/express').createMcpExpressApp();
const listener = await new Promise((resolve) => { const l = app.listen(0, '127.0.0.1', () => resolve(l)); });
const url = new URL(`http://127.0.0.1:${listener.address().port}/mcp`);
const provider = new (sdk('examples/server/demoInMemoryOAuthProvider').DemoInMemoryAuthProvider)((resource) => String(resource) === url.href);
const { mcpAuthRouter, getOAuthProtectedResourceMetadataUrl } = sdk('server/auth/router');
app.use(mcpAuthRouter({ provider, issuerUrl: new URL(url.origin), resourceServerUrl: url, scopesSupported: ['notes'] }));
const bearer = sdk('server/auth/middleware/bearerAuth').requireBearerAuth({
  verifier: provider, requiredScopes: ['notes'], resourceMetadataUrl: getOAuthProtectedResourceMetadataUrl(url),
});
app.post('/mcp', bearer, async (request, response) => {
  const server = new (sdk('server/mcp').McpServer)({ name: 'notes', version: '1' });
  server.registerTool('scopes', { annotations: { readOnlyHint: true } }, ({ authInfo }) => ({ content: [{ type: 'text', text: `may use ${authInfo.scopes}` }] }));
  const transport = new (sdk('server/streamableHttp').StreamableHTTPServerTransport)({});
  await server.connect(transport);
  await transport.handleRequest(request, response, request.body);
});
app.get('/mcp', (_, response) => response.sendStatus(405));
console.log(url.href);

for await (const line of createInterface({ input: process.stdin })) {
  const [postern, token] = line.split(' ');
  const client = new (sdk('client/index').Client)({ name: 'test', version: '1' }, { capabilities: { elicitation: { url: {} } } });
  client.setRequestHandler(sdk('types').ElicitRequestSchema, ({ params }) => {
    console.log(params.url);
    return { action: 'accept' };
  });
  const requestInit = { headers: { Authorization: `Bearer ${token}` } };
  await client.connect(new (sdk('client/streamableHttp').StreamableHTTPClientTransport)(new URL(postern), { requestInit }));
  await client.callTool({ name: (await client.listTools()).tools[0].name });
  console.log(JSON.stringify(await client.callTool({ name: (await client.listTools()).tools[0].name })));
}
process.exit();
