// The seven steps of `postern doctor`, with its codes. They run here, so that
// a secret goes to the token endpoint alone, and a token to the MCP endpoint alone.
if (document.getElementById('diagnostics')) {
  const element = id => document.getElementById(id);
  const form = element('diagnostics');
  const modern = '2026-07-28', older = '2025-06-18', maxPages = 1000;

  const mends = {
    'wrong-secret': 'Check the client\'s id and secret, and that this is its issuer. Some providers need the secret as a form field.',
    'grant-refused': 'At the issuer, allow this client the client_credentials grant for this API. Auth0 must also be asked for the audience.',
    'scope-refused': 'Ask only for scopes that this client may have. Entra needs the API\'s identifier followed by /.default.',
    'resource-refused': 'MCP clients ask for the endpoint by its URL, so register that as an API at the issuer. To try a client that asks otherwise, fill in the audience.',
    'token-failed': 'See the issuer\'s log.',
    'no-issuer-metadata': 'Check the issuer\'s URL under auth.issuers, and that Postern can reach it.',
    'fetch-failed': 'Many providers refuse requests from a browser. Run postern doctor instead, or get a token elsewhere and paste that.',
    'not-found': 'Postern answers 404 while it is switched off, and while it has no password, token or issuer.',
    'throttled': 'Wait, and try again. Wrong passwords or secrets from this address may have used up its allowance.',
    'token-opaque': 'Postern needs a JWT from an outside issuer. Register an API there, and give it as audience.',
    'token-malformed': 'Have the issuer sign its access tokens, with standard claims, and not encrypt them.',
    'token-unsigned': 'Have the issuer sign with an asymmetric key, such as RS256 or ES256.',
    'token-expired': 'Get a new token. If this one is new, check the clocks of this device and the issuer.',
    'token-early': 'Check the clocks of this device and the issuer.',
    'issuer-unlisted': 'List the issuer under auth.issuers, with an audience, exactly as the token spells it.',
    'no-keys': 'The issuer has to publish its keys at its jwks_uri. If it only keeps them from browsers, run postern doctor.',
    'key-unknown': 'The issuer signs with a key that it does not publish. Check its jwks_uri, and any cache in front of that.',
    'key-of-other-issuer': 'Publish the key in the set of the token\'s own issuer. Postern verifies a token by no other\'s keys.',
    'bad-signature': 'The token was damaged, or a key was replaced under the same kid. Get a new token.',
    'audience-mismatch': 'Have the issuer put that value in aud, or change audience under auth.issuers.',
    'audience-asked': 'Interactive MCP clients ask by the endpoint\'s URL instead. Run again with no audience to see what they get.',
    'token-refused': 'Check for typing mistakes and revocation. The admin password never works here.',
    'caller-refused': 'Postern knows the caller and does not admit it. Activity names the rule.',
    'handshake-failed': 'See Postern\'s log, and the upstreams on the overview.',
    'only-2026': 'Codex and mcp-remote use the 2025 revisions by default. See Postern\'s log.',
    'list-failed': 'See Postern\'s log, and the upstreams on the overview.',
    'list-endless': 'The app has to leave nextCursor out of its last page.',
    'no-tools': 'Check this caller\'s scopes, and the policy that hides tools.',
    'tool-name': 'Use at most 64 letters, digits, underscores and hyphens. Some clients reject other names.',
  };

  class Finding extends Error {
    constructor(code, message) {
      super(message);
      this.code = code;
    }
  }

  const count = (n, noun) => `${n} ${noun}${n === 1 ? '' : 's'}`;
  const bytesOf = part => Uint8Array.from(atob(part.replaceAll('-', '+').replaceAll('_', '/')), c => c.charCodeAt(0));
  const jsonOf = part => ({...JSON.parse(new TextDecoder().decode(bytesOf(part)))});
  const formEncoded = text => new URLSearchParams({v: text}).toString().slice(2);

  // No cookie goes along, and nothing follows a redirect.
  const send = (url, options) =>
    fetch(url, {...options, credentials: 'omit', redirect: 'error', cache: 'no-store', referrerPolicy: 'same-origin', signal: AbortSignal.timeout(20000)});

  const refusalOf = async response => {
    const body = {...await response.json().catch(() => null)};
    return {code: body.error, said: `${response.status}${body.error_description ? `: ${body.error_description}` : '.'}`};
  };

  async function getToken(run) {
    if (run.token) return 'Using the one given.';
    const {token: endpoint, trouble} = run.issuer.dataset;
    if (!endpoint) throw new Finding('no-issuer-metadata', trouble || 'The issuer names no token endpoint.');
    const body = new URLSearchParams({grant_type: 'client_credentials'}), headers = {};
    // Never the configured audience: an issuer that echoes it would make a mistyped one pass.
    if (run.audience) body.set('audience', run.audience); else body.set('resource', run.resource);
    if (run.scope) body.set('scope', run.scope);
    if (run.inBody) {
      body.set('client_id', run.client);
      body.set('client_secret', run.secret);
    } else {
      run.basic = btoa(`${formEncoded(run.client)}:${formEncoded(run.secret)}`);
      headers.Authorization = `Basic ${run.basic}`;
    }
    const response = await send(endpoint, {method: 'POST', headers, body}).catch(() => {
      throw new Finding('fetch-failed', `${endpoint} gave this browser no answer that it may read.`);
    });
    if (!response.ok) {
      const {code, said} = await refusalOf(response);
      const byCode = new Map([['invalid_client', 'wrong-secret'], ['invalid_scope', 'scope-refused'], ['invalid_target', 'resource-refused'],
        ['unauthorized_client', 'grant-refused'], ['unsupported_grant_type', 'grant-refused'], ['access_denied', 'grant-refused']]);
      const byStatus = {401: 'wrong-secret', 404: endpoint.startsWith('/') ? 'not-found' : 'token-failed', 429: 'throttled'};
      throw new Finding(byStatus[response.status] ?? byCode.get(code) ?? 'token-failed', `${run.issuer.value} refused the client with ${said}`);
    }
    run.token = (await response.json()).access_token;
    if (typeof run.token !== 'string') throw new Finding('token-failed', 'The answer has no access_token.');
    return `By client_credentials, from ${run.issuer.value}.`;
  }

  function decodeClaims(run) {
    const parts = run.token.split('.');
    if (!run.token.startsWith('ey') || parts.length < 3) {
      if (run.secret) run.warn('token-opaque', 'The issuer gave an opaque token.');
      return run.skip('The token is no JWT, so only the endpoint can judge it.');
    }
    if (parts.length > 3) throw new Finding('token-malformed', 'The token is encrypted.');
    run.jwt = {header: jsonOf(parts[0]), claims: jsonOf(parts[1]), signature: bytesOf(parts[2]), signed: new TextEncoder().encode(`${parts[0]}.${parts[1]}`)};
    const {header, claims} = run.jwt, now = Date.now() / 1000;
    if (!/^([REP]S(256|384|512)|EdDSA)$/.test(header.alg)) throw new Finding('token-unsigned', `The token's algorithm is ${header.alg}, which no published key can verify.`);
    if (!(Number(claims.exp) > 0)) throw new Finding('token-malformed', 'The token has no exp claim.');
    if (claims.exp <= now) throw new Finding('token-expired', `The token expired at ${new Date(claims.exp * 1000).toISOString()}.`);
    if (claims.nbf > now + 60) throw new Finding('token-early', `The token is not valid before ${new Date(claims.nbf * 1000).toISOString()}.`);
    run.signer = run.issuers.find(issuer => issuer.value === claims.iss);
    if (!run.signer) throw new Finding('issuer-unlisted', `The token's iss is ${claims.iss}, and Postern takes ${run.issuers.map(i => i.value).join(', ')}.`);
    return `iss ${claims.iss}, sub ${claims.sub ?? 'none'}, scope ${claims.scope ?? claims.scp ?? 'none'}`;
  }

  async function fetchKeys(run) {
    if (!run.jwt) return run.skip('');
    const sets = await Promise.all(run.issuers.map(async issuer => {
      try {
        if (!issuer.dataset.keys) throw new Error(issuer.dataset.trouble);
        return (await (await send(issuer.dataset.keys)).json()).keys.map(key => ({key, issuer}));
      } catch (error) {
        const message = `The keys of ${issuer.value} cannot be read: ${error.message}`;
        if (issuer === run.signer) throw new Finding('no-keys', message);
        run.warn('no-keys', message);
        return [];
      }
    }));
    run.keys = sets.flat();
    return `${count(run.keys.length, 'key')} from ${count(sets.filter(set => set.length).length, 'issuer')}.`;
  }

  async function verifies({kty, crv, x, y, n, e}, {header: {alg}, signature, signed}) {
    const bits = alg.slice(2), name = {RS: 'RSASSA-PKCS1-v1_5', PS: 'RSA-PSS', ES: 'ECDSA', Ed: 'Ed25519'}[alg.slice(0, 2)];
    const algorithm = {name, hash: `SHA-${bits}`, namedCurve: crv, saltLength: bits / 8 || 0};
    try {
      return await crypto.subtle.verify(algorithm, await crypto.subtle.importKey('jwk', {kty, crv, x, y, n, e}, algorithm, false, ['verify']), signature, signed);
    } catch {
      return false; // a key of another kind
    }
  }

  async function findKey(run) {
    if (!run.jwt) return run.skip('');
    const {kid, alg} = run.jwt.header, named = run.keys.filter(({key}) => !kid || !key.kid || key.kid === kid), signers = [];
    for (const {key, issuer} of named) if (await verifies(key, run.jwt)) signers.push(issuer);
    if (signers.includes(run.signer)) return `The key ${kid ?? 'without a kid'} verifies the ${alg} signature.`;
    if (signers.length) throw new Finding('key-of-other-issuer', `The token names ${run.signer.value}, and its key is published by ${signers[0].value}.`);
    if (named.length) throw new Finding('bad-signature', `The published key ${kid} does not verify the token's signature.`);
    throw new Finding('key-unknown', `The token's kid is ${kid}, and the published keys are ${run.keys.map(({key}) => key.kid).join(', ')}.`);
  }

  function checkAudience(run) {
    if (!run.jwt) return run.skip('');
    const audiences = [run.jwt.claims.aud ?? []].flat().map(String), wanted = run.signer.dataset.audience || run.resource;
    const found = audiences.find(audience => audience === wanted || audience === `${run.resource}/` && wanted === run.resource);
    if (!audiences.length && run.jwt.claims.token_use === 'access') return run.skip('The token has no audience, as is usual at Cognito, so the endpoint goes by its client.');
    if (!found) throw new Finding('audience-mismatch', `The token is for ${audiences.join(', ') || 'nobody'}, and Postern expects ${wanted}.`);
    if (run.audience) run.warn('audience-asked', 'The issuer was asked for this audience by name.');
    return `The token is for ${found}.`;
  }

  async function ask(run, revision, method, params) {
    const clientInfo = {name: 'postern-console', version: '1'};
    const headers = {'Authorization': `Bearer ${run.token}`, 'Content-Type': 'application/json', 'Accept': 'application/json, text/event-stream'};
    if (revision === modern) {
      Object.assign(headers, {'Mcp-Protocol-Version': modern, 'Mcp-Method': method});
      const key = name => `io.modelcontextprotocol/${name}`;
      params._meta = {[key('protocolVersion')]: modern, [key('clientCapabilities')]: {}, [key('clientInfo')]: clientInfo};
    } else {
      Object.assign(params, {protocolVersion: revision, capabilities: {}, clientInfo});
    }
    // A header is bytes, and a password may have any letters.
    headers.Authorization = String.fromCharCode(...new TextEncoder().encode(headers.Authorization));
    const response = await send(run.path, {method: 'POST', headers, body: JSON.stringify({jsonrpc: '2.0', id: 1, method, params})});
    const refused = {401: 'token-refused', 403: 'caller-refused', 404: 'not-found', 429: 'throttled'}[response.status];
    if (refused) throw new Finding(refused, `${method} got ${(await refusalOf(response)).said}`);
    const text = await response.text(), session = response.headers.get('Mcp-Session-Id');
    if (session) await send(run.path, {method: 'DELETE', headers: {Authorization: headers.Authorization, 'Mcp-Session-Id': session}});
    const streamed = response.headers.get('Content-Type')?.startsWith('text/event-stream');
    const texts = streamed ? text.split('\n\n').map(event => [...event.matchAll(/^data: ?(.*)/gm)].map(data => data[1]).join('\n')).filter(Boolean) : [text];
    const answer = texts.map(each => JSON.parse(each)).find(message => !message.method);
    if (!answer?.result) throw new Error(`${method} got ${response.status}: ${answer?.error?.message ?? 'no answer'}`);
    return answer.result;
  }

  async function shakeHands(run) {
    run.offered = (await ask(run, modern, 'server/discover', {})).capabilities;
    try {
      return `The endpoint speaks ${modern} and ${(await ask(run, older, 'initialize', {})).protocolVersion}.`;
    } catch (error) {
      run.warn('only-2026', `A handshake for ${older} failed: ${error.message}`);
      return `The endpoint speaks ${modern}.`;
    }
  }

  async function listTools(run) {
    const names = [], cursors = new Set();
    for (let cursor, more = run.offered?.tools; more; more = cursor) {
      if (cursors.has(cursor) || cursors.size === maxPages) throw new Finding('list-endless', `tools/list repeats a cursor, or has more than ${maxPages} pages.`);
      cursors.add(cursor);
      const page = await ask(run, modern, 'tools/list', {cursor});
      for (const tool of page.tools) names.push(tool.name);
      cursor = page.nextCursor;
    }
    const odd = names.filter(name => !/^[\w-]{1,64}$/.test(name));
    if (!names.length) run.warn('no-tools', 'The list of tools is empty for this caller.');
    if (odd.length) run.warn('tool-name', `Some tools have names such as ${odd.slice(0, 5).join(', ')}.`);
    return `${count(names.length, 'tool')}.`;
  }

  // Each has the code for a failure that it did not foresee.
  const steps = [[getToken, 'token-failed'], [decodeClaims, 'token-malformed'], [fetchKeys, 'no-keys'], [findKey, 'bad-signature'],
    [checkAudience, 'audience-mismatch'], [shakeHands, 'handshake-failed'], [listTools, 'list-failed']];

  // What a server said may echo a credential, or hide characters.
  const printable = (run, text) => [run.secret, run.basic, run.token].filter(Boolean)
    .reduce((masked, secret) => masked.replaceAll(secret, '[postern:redacted]'), text).slice(0, 500)
    .replace(/[\p{C}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu, hidden =>
      hidden.split('').map(unit => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`).join(''));

  const paragraph = (className, textContent) => Object.assign(document.createElement('p'), {className, textContent});

  function mark(row, status) {
    row.className = {pass: 'good', fail: 'bad'}[status] ?? '';
    Object.assign(row.querySelector('.tag'), {textContent: status, hidden: !status});
  }

  async function runSteps(run) {
    const rows = [...element('steps').children];
    for (const row of rows) {
      mark(row, '');
      row.lastChild.replaceChildren();
    }
    let failed = false;
    for (const [i, [step, otherwise]] of steps.entries()) {
      const notes = rows[i].lastChild;
      const report = (tone, code, message) => notes.append(paragraph(`notice ${tone}`, `${code}: ${printable(run, message)}`), paragraph('', mends[code]));
      let status = failed ? 'not reached' : 'pass';
      run.warn = (code, message) => report('warn', code, message);
      run.skip = why => { status = 'skipped'; return why; };
      try {
        mark(rows[i], 'running');
        const detail = failed ? '' : await step(run);
        if (detail) notes.prepend(paragraph('', printable(run, detail)));
      } catch (error) {
        [failed, status] = [true, 'fail'];
        report('bad', error instanceof Finding ? error.code : otherwise, error.message);
      }
      mark(rows[i], status);
    }
    return !failed;
  }

  const showFields = () => {
    for (const way of ['client', 'bearer']) {
      const unused = way !== element('way').value;
      Object.assign(element(`${way}-fields`), {hidden: unused, disabled: unused});
    }
  };
  element('way').addEventListener('change', showFields);
  showFields();

  form.addEventListener('submit', async event => {
    event.preventDefault();
    const value = id => element(id).matches(':disabled') ? '' : element(id).value.trim();
    const run = {
      path: value('endpoint'), resource: form.dataset.public + value('endpoint'),
      issuers: [...element('issuer').options], issuer: element('issuer').selectedOptions[0],
      client: value('client-id'), secret: value('client-secret'), scope: value('scope'), audience: value('audience'), inBody: element('in-body').checked,
      token: value('bearer').replace(/^Bearer +/i, ''),
    };
    element('run').disabled = true;
    element('verdict').textContent = '';
    const passed = await runSteps(run);
    Object.assign(element('verdict'), {className: passed ? 'good' : 'bad', textContent: passed ? 'A client can connect' : 'A step failed'});
    element('verdict').scrollIntoView({block: 'nearest'});
    element('run').disabled = false;
  });
}
