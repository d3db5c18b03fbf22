// Works with Gitea as a model would, through the official client: it knows no tool until a search has found it.
const { Client } = require('@modelcontextprotocol/sdk/client/index.js');
const { StreamableHTTPClientTransport } = require('@modelcontextprotocol/sdk/client/streamableHttp.js');
const { AjvJsonSchemaValidator } = require('@modelcontextprotocol/sdk/validation/ajv');

(async () => {
  const client = new Client({ name: 'rest', version: '1' });
  const headers = { Authorization: `Bearer ${process.env.TOKEN}` };
  await client.connect(new StreamableHTTPClientTransport(new URL(process.argv[2]), { requestInit: { headers } }));
  const listed = (await client.listTools()).tools.map((tool) => tool.name);

  const run = async (query, name, args) => {
    const found = await client.callTool({ name: 'git_search', arguments: { query } });
    const tool = JSON.parse(found.content[0].text).tools.find((tool) => tool.name === name);
    if (!tool) throw new Error(`"${query}" did not find ${name}: ${found.content[0].text}`);
    const checked = new AjvJsonSchemaValidator().getValidator(tool.inputSchema)(args);
    if (!checked.valid) throw new Error(checked.errorMessage);
    return client.callTool({ name: tool.call_with, arguments: { tool: name, arguments: args } });
  };
  const repository = { owner: 'ann', repo: 'notes' };
  const created = await run('create an issue', 'issueCreateIssue', { ...repository, body: { title: 'Größe 😀', body: 'a & b' } });
  const { body } = (await run('get an issue', 'issueGetIssue', { ...repository, index: created.structuredContent.body.number })).structuredContent;
  const deleted = await client.callTool({ name: 'git_destroy', arguments: { tool: 'repoDelete', arguments: repository } });
  console.log(listed.sort().join(' '));
  console.log(created.structuredContent.status, body.title, body.body, body.user.login);
  console.log(deleted.isError, deleted.content[0].text);
  await client.close();
})();
