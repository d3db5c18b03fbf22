// Runs npm's oidc-provider on loopback: node provider.mjs NODE_MODULES POSTERN_URL
// It prints its issuer URL, and ends when its standard input does. /remove/ID and /regroup/ID change an account.
import { generateKeyPairSync } from 'node:crypto';
import { createServer } from 'node:http';
import { createRequire } from 'node:module';
import { pathToFileURL } from 'node:url';

const [modules, postern] = process.argv.slice(2);
const { default: Provider } = await import(pathToFileURL(createRequire(`${modules}/`).resolve('oidc-provider')));

const server = createServer();
await new Promise((listening) => server.listen(0, '127.0.0.1', listening));
const issuer = `http://127.0.0.1:${server.address().port}`;
const key = generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey.export({ format: 'jwk' });
const staff = new Set(['ann', 'cat', 'dan']), removed = new Set();
const groupsOf = (id) => (staff.has(id) ? ['staff'] : []);
const agent = { client_secret: 'agent-secret', grant_types: ['client_credentials'], redirect_uris: [], response_types: [] };

const provider = new Provider(issuer, {
  jwks: { keys: [key] },
  cookies: { keys: ['for-tests'] },
  clients: [
    { client_id: 'postern', client_secret: 'postern-secret', grant_types: ['authorization_code', 'refresh_token'], redirect_uris: [`${postern}/oauth/callback`] },
    { client_id: 'app', client_secret: 'app-secret', redirect_uris: ['https://app.example/callback'] },
    { client_id: 'agent', ...agent },
    { client_id: 'brief', ...agent },
  ],
  claims: { email: ['email', 'email_verified'], profile: ['groups'] },
  findAccount: (_, id) => (removed.has(id) ? undefined : {
    accountId: id,
    claims: () => ({ sub: id, email: `${id}@example.com`, email_verified: true, groups: groupsOf(id) }),
  }),
  extraTokenClaims: (_, token) => token.accountId && { email: `${token.accountId}@example.com`, groups: groupsOf(token.accountId) },
  ttl: { ClientCredentials: (_, token) => (token.clientId === 'brief' ? 1 : 600) },
  features: {
    clientCredentials: { enabled: true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo: (_, resource) => ({ scope: 'mcp:read mcp:write', audience: resource, accessTokenFormat: 'jwt' }),
    },
  },
});
const serve = provider.callback();
server.on('request', (request, response) => {
  const [, change, id] = request.url.split('/');
  if (change === 'remove') removed.add(id);
  else if (change === 'regroup') staff.delete(id);
  else return serve(request, response);
  response.end();
});
process.stdin.on('end', () => process.exit()).resume();
console.log(`issuer ${issuer}`);
