// Uses each server with the official client, directly and by each route, and
// prints what came back as {server: {route: {step: answer}}}. The job comes on stdin.
import { hash } from 'node:crypto';
import { createRequire } from 'node:module';
import { json } from 'node:stream/consumers';

const require = createRequire(process.env.POSTERN_TEST_NODE_MODULES + '/');
const { Client, StreamableHTTPClientTransport } = require('@modelcontextprotocol/client');
const { StdioClientTransport } = require('@modelcontextprotocol/client/stdio');

const job = await json(process.stdin);

async function connect({ url, command, env, dir, revision, token }) {
  const client = new Client({ name: 'differential', version: '1' }, { versionNegotiation: { mode: revision ? { pin: revision } : 'legacy' } });
  await client.connect(url
    ? new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers: token ? { Authorization: `Bearer ${token}` } : {} } })
    : new StdioClientTransport({ command: command[0], args: command.slice(1), env, cwd: dir, stderr: 'ignore' }));
  return client;
}

// example makes a value for a schema: with every property, or with the required ones alone.
function example(schema, full, root = schema, depth = 0) {
  const inner = (s) => example(s ?? {}, full && depth < 3, root, depth + 1);
  const branch = (schema.anyOf ?? schema.oneOf ?? schema.allOf)?.find((s) => s.type !== 'null' && !s.not);
  if (depth > 12) return null;
  if (schema.$ref) return inner(schema.$ref.split('/').slice(1).reduce((at, step) => at?.[step], root));
  if ('const' in schema) return schema.const;
  if (schema.enum) return schema.enum[0];
  if (branch && !schema.properties) return inner({ type: schema.type, ...branch });
  switch ([schema.type].flat()[0] ?? (schema.properties ? 'object' : 'string')) {
    case 'object':
      return Object.fromEntries(Object.entries(schema.properties ?? {})
        // What has a default is left to the app, even where the schema lists it as required.
        .filter(([name, property]) => full || schema.required?.includes?.(name) && property.default == null)
        .map(([name, property]) => [name, inner(property)]));
    case 'array': return Array(schema.minItems || 1).fill(inner(schema.items));
    case 'boolean': return false;
    case 'null': return null;
    case 'integer': case 'number': return Math.min(Math.max(1, (schema.minimum ?? 0) + 1), schema.maximum ?? Infinity);
    default: return {
      uri: job.api, email: 'a@example.com', date: '2026-01-02', 'date-time': '2026-01-02T03:04:05Z', uuid: '123e4567-e89b-42d3-a456-426614174000',
    }[schema.format] ?? 'x'.repeat(schema.minLength || 1);
  }
}

const lists = { tools: 'listTools', prompts: 'listPrompts', resources: 'listResources', resourceTemplates: 'listResourceTemplates' };

async function listAll(client) {
  const all = {};
  for (const [kind, method] of Object.entries(lists)) {
    const offered = client.getServerCapabilities()[kind.replace('Template', '')];
    all[kind] = offered ? await client[method]().then((result) => result[kind], (error) => error.code === -32601 ? [] : Promise.reject(error)) : [];
  }
  return all;
}

// stepsFor returns what to do with a server, as [name, function of a client and a way to name things there].
function stepsFor(server, listed) {
  const steps = [];
  const stride = Math.ceil(listed.tools.length / 50); // of very many tools, each gets one call and some get two
  for (const full of server.listOnly ? [] : [false, true]) {
    for (const { name, inputSchema } of listed.tools.filter((_, i) => full || i % stride === 0)) {
      const given = server.arguments?.[name], args = given ?? example(inputSchema, full);
      if (given !== null) {
        steps.push([`call ${name} ${JSON.stringify(args)}`, async (client, named) => {
          const progress = [];
          const result = await client.callTool({ name: named(name), arguments: args }, { onprogress: (p) => progress.push(p.progress) });
          return { ...result, progress: progress[0] }; // a client may drop the last, which races with the result
        }]);
      }
    }
  }
  for (const { name, arguments: params = [] } of listed.prompts) {
    const args = server.arguments?.[name] ?? Object.fromEntries(params.map((p) => [p.name, '1']));
    steps.push([`prompt ${name}`, (client, named) => client.getPrompt({ name: named(name), arguments: args })]);
    if (params.length) {
      steps.push([`complete ${name}`, (client, named) => client.complete({ ref: { type: 'ref/prompt', name: named(name) }, argument: { name: params[0].name, value: '' } })]);
    }
  }
  for (const uri of [...listed.resources.map((r) => r.uri), ...listed.resourceTemplates.map((t) => t.uriTemplate.replace(/\{.*?\}/g, '1'))]) {
    steps.push([`read ${uri}`, (client) => client.readResource({ uri })]);
  }
  return [...new Map(steps)];
}

async function run(server, steps, client, named) {
  const answers = {};
  for (const [name, step] of steps) {
    const answer = await step(client, named).then((result) => ({ result }), ({ code, message }) => ({ error: { code, message } }));
    answers[name] = { ...answer, requests: await (await fetch(`${job.api}/seen`)).json() };
  }
  return answers;
}

// itemsOf picks out a server's items, under the names that it gives them. A merged list has those of others too.
function itemsOf(listed, own, prefix) {
  const items = {}, names = new Map();
  for (const kind of Object.keys(lists)) {
    const key = { resources: 'uri', resourceTemplates: 'uriTemplate' }[kind] ?? 'name';
    for (const item of listed[kind]) {
      let name = item[key];
      if (prefix && key === 'name') {
        if (!name.startsWith(prefix)) continue;
        // A name that had to be shortened ends in a hash.
        const hashed = /_[0-9a-f]{8}$/.test(name) ? own[kind].find((o) => name.endsWith(hash('sha256', o.name).slice(0, 8))) : null;
        name = hashed?.name ?? name.slice(prefix.length);
      } else if (prefix && !own[kind].some((o) => o[key] === name)) continue;
      names.set(name, item[key]);
      items[`list ${kind} ${name}`] = { ...item, [key]: name };
    }
  }
  return { items, named: (name) => names.get(name) ?? name };
}

const connections = new Map(), transcripts = {};
async function reach(route) {
  const key = JSON.stringify([route.url, route.command, route.revision]);
  if (!connections.has(key)) {
    const client = await connect(route);
    connections.set(key, { client, listed: await listAll(client) });
  }
  return connections.get(key);
}

try {
  for (const server of job.servers) {
    const direct = await reach(server.routes.direct), steps = stepsFor(server, direct.listed);
    transcripts[server.name] = {};
    for (const [name, route] of Object.entries(server.routes)) {
      const { client, listed } = await reach(route), { items, named } = itemsOf(listed, direct.listed, route.prefix);
      const [own, given] = [direct.client, client].map((c) => c.getInstructions()?.trim() ?? '');
      const about = { instructions: route.prefix && given.includes(own) ? own : given }; // merged, they have those of others too
      transcripts[server.name][name] = { about, ...items, ...(route.listOnly ? {} : await run(server, steps, client, named)) };
    }
    await direct.client.close();
  }
} finally {
  await Promise.allSettled([...connections.values()].map(({ client }) => client.close()));
}
// A blob may hold the time of day, which the test can pass over only in plain text.
console.log(JSON.stringify(transcripts, (key, value) => key === 'blob' && typeof value === 'string' ? atob(value) : value));
