// `/mcp`, as the official clients and an AI SDK agent meet it. Which task a repeat joins is tested in the service.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { auth, Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { Client as OldClient } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport as OldTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { MockLanguageModelV3 } from 'ai/test';
import { defineTool, z } from 'countersign';
import { describe, expect, onTestFinished, test } from 'vitest';
import { mintToken } from '../../auth/identity.js';
import { runAgent } from '../../examples/ai-sdk/agent.js';
import example from '../../examples/ai-sdk/countersign.config.js';
import { prepareDoor } from '../../server/door.js';
import { resultOf } from '../../server/mcp/results.js';
import { eventually } from '../support/stack.js';
import { ann, approvers, ask, openOffice } from './office.js';

const read = (name, input) =>
  defineTool({ name, input, description: 'Look it up.', effect: 'read', direct: true, run: (args) => args });
const { stack, url, desk, client, requestOf, rows } = await openOffice((own) => ({
  agents: [],
  tools: [
    own.tool({ direct: true }),
    own.tool({ name: 'inner' }),
    own.tool({ name: 'tip', direct: true, businessKey: undefined, repeatable: true }),
    read('count', z.object({ count: z.int(), tenant_id: z.string() })),
    read('either', z.union([z.object({ a: z.string() }), z.object({ b: z.string() })])),
    read('anything', { type: 'object', properties: { value: true } }),
    ...example.tools,
  ],
}));
const token = await stack.token();

const INFO = { name: 'test', version: '1' };
const CLIENTS = {
  '1.x': () => [new OldClient(INFO), OldTransport],
  '2.x on 2025': () => [new Client(INFO, { versionNegotiation: { mode: 'legacy' } }), StreamableHTTPClientTransport],
  '2.x on 2026': () => [
    new Client(INFO, { versionNegotiation: { mode: { pin: '2026-07-28' } } }),
    StreamableHTTPClientTransport,
  ],
};

async function connect(kind, { door = url, query = '', as = token } = {}) {
  const [mcp, Transport] = CLIENTS[kind]();
  const requestInit = { headers: { authorization: `Bearer ${as}` } };
  await mcp.connect(new Transport(new URL(`${door}/mcp${query}`), { requestInit }));
  onTestFinished(() => mcp.close());
  const call = async (name, args) => {
    const { isError, content, structuredContent } = await mcp.callTool({ name, arguments: args });
    return { ...structuredContent, isError, text: content[0].text };
  };
  return { mcp, call };
}

const requestsFor = (invoice) => rows("select body from requests where body -> 'args' ->> 'invoice' = $1", invoice);
const requestFor = (invoice) => eventually(async () => (await requestsFor(invoice))[0]?.body);
const decide = (request, verdict, reason) => client.decide({ request, verdict, reason, key: ann.key });

describe.for(Object.keys(CLIENTS))('the client %s', (kind) => {
  test("lists the direct tools of its scopes, and calls one through the tool's own schema", async () => {
    const { mcp, call } = await connect(kind);
    const { tools } = await mcp.listTools();
    expect(tools.map(({ name }) => name)).toEqual(['pay', 'count', 'either', 'anything', 'task_status', 'task_cancel']);
    // No key is asked of the model, and no identity.
    expect(tools.slice(0, 2).map(({ inputSchema }) => Object.keys(inputSchema.properties))).toEqual([
      ['invoice'],
      ['count'],
    ]);
    expect(tools[0].annotations).toMatchObject({ readOnlyHint: false, destructiveHint: true });

    const first = await call('count', { count: '3', tenant_id: 'globex' });
    expect(first).toMatchObject({ isError: false, output: { count: 3, tenant_id: 'acme' } });
    expect((await call('count', { count: '3', tenant_id: 'globex' })).taskId).not.toBe(first.taskId);
    expect(await call('count', { count: 'many' })).toMatchObject({
      isError: true,
      text: expect.stringContaining('count'),
    });
    expect(await call('tip', { invoice: 'A' })).toMatchObject({
      isError: true,
      text: expect.stringContaining('repeatable'),
    });
    await expect(call('inner', {})).rejects.toMatchObject({ code: -32602 });
  });

  test('hears that nothing is paid yet, makes no second request, and is paid after it has left', async () => {
    const { id, pay } = desk.invoice();
    const { mcp, call } = await connect(kind, { query: '?wait=0s' });
    const { taskId } = await call('pay', pay.args);
    const request = await requestOf(taskId);
    const again = await call('pay', pay.args);
    expect(again).toMatchObject({ taskId, isError: false, status: 'waiting' });
    expect(again.text).toContain('Nothing is paid yet.');
    expect(again.text).toContain(`1 approver must sign the request ${request.id}`);
    expect(desk.paid(id)).toEqual([]);
    await mcp.close();

    await decide(request, 'approve');
    await client.result(taskId);
    const later = await connect(kind);
    for (const result of [await later.call('pay', pay.args), await later.call('task_status', { taskId })]) {
      expect(result).toMatchObject({ taskId, isError: false, output: { receipt: id } });
      expect(result.text).toContain('The call of pay for 1,250.00 EUR is done.');
    }
    expect([desk.paid(id).length, (await requestsFor(id)).length]).toEqual([1, 1]);
  });
});

test.for(['1.x', '2.x on 2026'])(
  'with %s, a wait outlives a disconnect and its door, and a rejection is told again',
  async (kind) => {
    const door = await prepareDoor({ env: stack.env, config: { identity: stack.identity, approvers } });
    const server = createServer(door.listener).listen(0, '127.0.0.1');
    await once(server, 'listening');
    const options = { door: `http://127.0.0.1:${server.address().port}`, query: '?wait=60s' };
    const [leaving, staying] = [await connect(kind), await connect(kind, options)];
    const [left, stayed] = [desk.invoice(), desk.invoice()];
    const [broken, waiting] = [leaving.call('pay', left.pay.args), staying.call('pay', stayed.pay.args)];
    const [request] = await Promise.all([requestFor(left.id), requestFor(stayed.id)]);
    await Promise.all([expect(broken).rejects.toThrow(), leaving.mcp.close()]);
    await door.close(server);
    const cut = await waiting;
    expect(cut).toMatchObject({ isError: false, text: expect.stringContaining('Nothing is paid yet.') });
    const elsewhere = await connect(kind, { query: '?wait=0s' });
    expect(await elsewhere.call('pay', stayed.pay.args)).toMatchObject({ taskId: cut.taskId, status: 'waiting' });

    const { call } = await connect(kind);
    const retry = call('pay', left.pay.args);
    await decide(request, 'reject', 'Not ours.');
    for (const result of [await retry, await call('pay', left.pay.args)])
      expect(result).toMatchObject({
        taskId: request.taskId,
        isError: true,
        text: expect.stringContaining('Not ours.'),
      });
    expect(await requestsFor(left.id)).toHaveLength(1);
  },
);

test("task_cancel withdraws the caller's own call, and nobody else finds it", async () => {
  const { id, pay } = desk.invoice();
  const hasty = await connect('2.x on 2026', { query: '?wait=0s' });
  const { taskId } = await hasty.call('pay', pay.args);
  const request = await requestOf(taskId);
  for (const other of [
    { subject: 'stranger' },
    { tenant: 'globex', scopes: ['countersign:read', 'countersign:operate'] },
  ]) {
    const { call } = await connect('1.x', { as: await stack.token(other) });
    for (const tool of ['task_status', 'task_cancel'])
      expect(await call(tool, { taskId })).toEqual({
        isError: true,
        text: expect.stringContaining('There is no task'),
      });
  }
  expect(await hasty.call('task_status', { taskId })).toMatchObject({ status: 'waiting' });
  expect(await hasty.call('task_status', {})).toMatchObject({ isError: true, text: expect.stringContaining('taskId') });

  const { call } = await connect('1.x');
  expect(await call('task_cancel', { taskId })).toMatchObject({ isError: false, status: 'cancelled' });
  expect((await ask(url, token, `/v1/requests/${encodeURIComponent(request.id)}`)).status).toBe(404);
  expect(desk.paid(id)).toEqual([]);
});

test.for([
  ['waiting', 'unknown', false, 'it is not known yet'],
  ['cancelled', 'in_flight', false, 'it is not known yet'],
  ['running', 'applied', false, 'is done'],
  ['cancelled', 'applied', false, 'is done'],
  ['completed', 'replayed', false, 'by an earlier task'],
  ['completed', 'released', true, 'been undone'],
  ['failed', 'not_applied', true, 'was not made'],
])('a %s task whose effect is %s never reads as waiting to be paid', ([status, effect, isError, words]) => {
  const result = resultOf({ taskId: 'acme/1', status, effects: [{ tool: 'pay', status: effect }] }, [], 'repeat');
  expect([result.isError, result.content[0].text]).toEqual([isError, expect.stringContaining(words)]);
  expect(result.content[0].text).not.toContain('Nothing is paid');
});

describe('authorization', () => {
  const METADATA = '/.well-known/oauth-protected-resource/mcp';
  const calling = (name, args = '{}') =>
    `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"${name}","arguments":${args}}}`;
  const post = (as, body, { headers, path = '/mcp' } = {}) =>
    ask(url, as, path, { body, headers: { accept: 'application/json, text/event-stream', ...headers } });

  test('a token that is missing, is for another audience or lacks a scope gets a challenge that leads to the metadata', async () => {
    const foreign = await mintToken(
      { ...stack.identity, audience: 'other' },
      { tenant: 'acme', subject: 'x', scopes: [] },
    );
    const answers = await Promise.all([undefined, foreign, token].map((as) => post(as, calling('pay_invoice'))));
    const where = `resource_metadata="${url}${METADATA}"`;
    expect(answers.map(({ status, headers }) => `${status} ${headers.get('www-authenticate')}`)).toEqual([
      `401 Bearer ${where}`,
      `401 Bearer error="invalid_token", ${where}`,
      `403 Bearer error="insufficient_scope", scope="payments:write", ${where}`,
    ]);
    const { body } = await ask(url, undefined, METADATA, { headers: { 'x-forwarded-proto': 'https' } });
    expect(body.resource).toBe(`${url.replace('http', 'https')}/mcp`);
  });

  test("the official client finds the provider, and asks it for the audience and the tools' scopes", async () => {
    const [issuer, resource] = ['https://id.example.com', 'https://pay.example.com/mcp'];
    const door = await stack.serve({ identity: { ...stack.identity, issuer, audience: ['countersign', resource] } });
    const provider = {
      issuer,
      authorization_endpoint: `${issuer}/authorize`,
      token_endpoint: `${issuer}/token`,
      response_types_supported: ['code'],
      code_challenge_methods_supported: ['S256'],
    };
    // Stands in for the proxy before the door, and for the provider.
    const fetchFn = async (to) =>
      new URL(to).origin === issuer ? Response.json(provider) : fetch(door + new URL(to).pathname);
    let signIn;
    const redirectUrl = 'http://127.0.0.1/back';
    const user = {
      redirectUrl,
      clientMetadata: { redirect_uris: [redirectUrl] },
      clientInformation: () => ({ client_id: 'agent', issuer }),
      tokens() {},
      saveCodeVerifier() {},
      redirectToAuthorization(to) {
        signIn = to;
      },
    };
    await auth(user, { serverUrl: resource, fetchFn });
    expect(signIn.origin).toBe(issuer);
    expect(Object.fromEntries(signIn.searchParams)).toMatchObject({ resource, scope: 'payments:write' });
  });

  test('a web page, an inexact number, a batch, a bad wait and a stream are refused, and start nothing', async () => {
    const as = await stack.token({ subject: 'careless' });
    const good = calling('count', '{"count":1}');
    const answers = await Promise.all([
      post(as, good, { headers: { origin: url } }),
      post(as, calling('count', '{"count":12345678901234567890}')),
      post(as, calling('count', '{"count":1,"count":2}')),
      post(as, `[${good}]`),
      post(as, good, { path: '/mcp?wait=2h' }),
      fetch(`${url}/mcp`, { headers: { authorization: `Bearer ${as}` } }),
    ]);
    expect(answers.map(({ status }) => status)).toEqual([403, 400, 400, 400, 400, 405]);
    expect((await ask(url, as, '/v1/tasks')).body.items).toEqual([]);
  });
});

test('a body that comes in chunks is read, here and on any route, and nobody may listen for changes', async () => {
  const chunked = (path, body, headers) =>
    ask(url, token, path, { body: new Blob([JSON.stringify(body)]).stream(), duplex: 'half', headers });
  expect((await chunked('/v1/calls', { tool: 'count', args: { count: 1 } })).body).toMatchObject({ joined: false });

  const [method, revision] = ['subscriptions/listen', '2026-07-28'];
  const _meta = {
    'io.modelcontextprotocol/protocolVersion': revision,
    'io.modelcontextprotocol/clientCapabilities': {},
    'io.modelcontextprotocol/clientInfo': INFO,
  };
  const listen = { jsonrpc: '2.0', id: 1, method, params: { notifications: { toolsListChanged: true }, _meta } };
  const { body } = await chunked('/mcp', listen, { 'mcp-protocol-version': revision, 'mcp-method': method });
  expect(body.error.message).toBe('Subscription limit reached');
});

test("the example's AI SDK agent pays with the schema that it was served", async () => {
  /** Calls the tool by its one required field, and then answers with what it was told. */
  const model = new MockLanguageModelV3({
    async doGenerate({ prompt, tools }) {
      const [told] = prompt.flatMap(({ role, content }) => (role === 'tool' ? content : []));
      const { name, inputSchema } = tools.find(({ description }) => description === example.tools[0].description);
      const input = JSON.stringify({ [inputSchema.required[0]]: 'INV-1001' });
      return {
        content: [
          told
            ? { type: 'text', text: told.output.value[0].text }
            : { type: 'tool-call', toolCallId: '1', toolName: name, input },
        ],
        finishReason: { unified: told ? 'stop' : 'tool-calls' },
        usage: { inputTokens: {}, outputTokens: {} },
        warnings: [],
      };
    },
  });
  const as = await stack.token({ subject: 'agent', scopes: ['payments:write'] });
  const run = () => runAgent(model, 'Pay the invoice INV-1001.', { url, token: as });
  const answer = await run();
  expect(answer).toContain('Nothing is paid yet.');
  const taskId = /taskId (\S+)/.exec(answer)[1];
  await decide(await requestOf(taskId), 'approve');
  await client.result(taskId);
  expect(await run()).toContain('The call of pay_invoice for 1,250.00 EUR is done.');
  expect(await rows("select task_id from effects where tool = 'pay_invoice'")).toEqual([{ task_id: taskId }]);
});

test('a waiting request is told with its link in the inbox', () => {
  const request = { id: 'acme/1#1', policy: { approve: [{ role: 'cfo', quorum: 1 }] }, signatures: [] };
  const task = { taskId: 'acme/1', status: 'waiting', effects: [], waitingFor: [{ requestId: request.id }] };
  const { message } = resultOf(task, [request], 'call', 'https://inbox.example.com').structuredContent;
  expect(message).toContain('https://inbox.example.com/#/requests/acme%2F1%231 ');
});
