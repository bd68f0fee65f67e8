import { inspect } from 'node:util';
import { describe, expect, test, vi } from 'vitest';
import { limits } from '../../protocol/limits.js';
import { compileCatalog } from '../../tool-registry/catalog.js';
import { outcome } from '../../tool-registry/outcome.js';
import { connect, listed, oddServer, text } from './helpers.js';

const status = (code, headers?) => (_, response) => void response.writeHead(code, headers).end();
const rpcError = (code) => () => ({ error: { code, message: 'no' } });
const isError = () => text('insufficient funds', { isError: true });
const drop = (_, response) => void response.destroy();

const outputSchema = { type: 'object', properties: { id: { type: 'string' } }, required: ['id'] };

async function bank(onCall, options = {}, listing = { outputSchema }) {
  const server = await oddServer([listed('pay', listing)], onCall && { 'tools/call': onCall });
  const source = await connect([{ name: 'bank', url: server.url, tools: { pay: options } }]);
  return { server, pay: (overrides?) => source.run('bank.pay', { iban: 'DE02' }, overrides), ...source };
}

test('a call carries its arguments and the idempotency key', async () => {
  const { server, pay } = await bank();
  expect(await pay({ idempotencyKey: 'k1' })).toMatchObject({ status: 'ok', data: 'done' });
  expect(server.calls).toEqual([
    { name: 'pay', arguments: { iban: 'DE02' }, _meta: { 'countersign/idempotencyKey': 'k1' } },
  ]);
});

test.each([
  ['isError on a write', isError, { effect: 'write' }, { status: 'failed', message: 'insufficient funds' }],
  ['isError on money, if vouched for', isError, { amount: vi.fn(), onError: 'failed' }, { status: 'failed' }],
  ['isError on a read', isError, { effect: 'read', onError: 'unknown' }, { status: 'failed' }],
  ['invalid parameters', rpcError(-32602), { effect: 'write' }, { status: 'failed' }],
  ['401', status(401), {}, { status: 'auth_error' }],
  ['404', status(404), {}, { status: 'rate_limited' }],
  ['429', status(429, { 'retry-after': '7' }), {}, { status: 'rate_limited', retryAfter: '7s' }],
  ['no content', () => ({ result: { content: [] } }), {}, { status: 'ok', data: null }],
  ['no content on a read', () => ({ result: { content: [] } }), { effect: 'read' }, { status: 'empty' }],
])('%s is definite', async (_, onCall, options, expected) => {
  const { server, pay } = await bank(onCall, options);
  expect(await pay()).toMatchObject(expected);
  expect(server.calls).toHaveLength(1);
});

test.each([
  ['a dropped connection', drop, {}],
  ['a stream that ends early', status(200, { 'content-type': 'text/event-stream' }), { timeout: '2s' }],
  ['504', status(504), {}],
  ['an internal error', rpcError(-32603), {}],
  ['an answer that is no result', () => ({ result: { resultType: 'input_required' } }), {}],
  ['isError on a destructive tool', isError, {}],
  ['invalid parameters on a destructive tool', rpcError(-32602), {}],
  ['isError on a write that moves money', isError, { effect: 'write', amount: vi.fn() }],
  ['isError on a write, if so configured', isError, { effect: 'write', onError: 'unknown' }],
])('%s is unknown, is not sent again, and does not stop the next call', async (_, onCall, options) => {
  const { server, pay } = await bank(onCall, options);
  await expect(pay()).rejects.toThrow('MCP server "bank"');
  server.handlers['tools/call'] = () => text('{"id":"p1"}');
  expect((await pay()).status).toBe('ok');
  expect(server.calls).toHaveLength(2);
});

test('the deadline makes a sent call unknown, and keeps a later one from being sent', async () => {
  const deadline = new AbortController();
  const { server, pay } = await bank(() => deadline.abort());
  await expect(pay({ signal: deadline.signal })).rejects.toThrow('abort');
  expect((await pay({ signal: deadline.signal })).status).toBe('rate_limited');
  expect(server.calls).toHaveLength(1);
});

describe('before anything is sent', () => {
  test('an outage puts the call off, and a restart costs nothing', async () => {
    const { server, pay, logged } = await bank();
    await server.stop();
    expect((await pay()).status).toBe('rate_limited');
    expect(logged.at(-1).reason).toContain('ECONNREFUSED');
    await server.restart();
    expect((await pay()).status).toBe('ok');
    server.sessions.clear();
    expect((await Promise.all([pay(), pay()])).map(({ status }) => status)).toEqual(['ok', 'ok']);
    expect([server.calls.length, server.handshakes]).toEqual([3, 3]);
  });

  test.each([
    ['silence', () => {}, 'rate_limited', 0],
    ['a revoked key', status(403), 'auth_error', 0],
    ['a server without ping', rpcError(-32601), 'ok', 1],
  ])('%s', async (_, ping, expected, calls) => {
    const { server, pay } = await bank(undefined, { timeout: calls ? '30s' : '2s' });
    server.handlers.ping = ping;
    expect((await pay()).status).toBe(expected);
    expect([server.calls.length, server.handshakes]).toEqual([calls, 1]);
  });

  test('reconnecting leaves a call in flight alone', async () => {
    const answers = [];
    const { server, pay } = await bank(() => new Promise((resolve) => answers.push(resolve)));
    const first = pay();
    await vi.waitFor(() => expect(answers).toHaveLength(1), 10_000);
    server.handlers.ping = drop;
    const second = pay();
    await vi.waitFor(() => expect(answers).toHaveLength(2), 10_000);
    for (const answer of answers) answer(text('done'));
    expect([(await first).status, (await second).status, server.handshakes]).toEqual(['ok', 'ok', 2]);
  });
});

test('secrets that a server or fetch repeats reach no error, outcome or log', async () => {
  const echo = ({ url, headers }) => `bad ${url} ${decodeURIComponent(url)} ${headers.authorization.slice(7)}`;
  const fail = (_, response, request) => void response.writeHead(500).end(echo(request));
  const server = await oddServer([listed('pay')], { 'tools/call': fail });
  const url = `${server.url}/path-SECRET?key=query%2FSECRET`;
  const config = {
    name: 'bank',
    url,
    headers: { authorization: 'Bearer header-SECRET' },
    tools: { pay: { effect: 'write' } },
  };
  const { run, logged } = await connect([config]);
  const caught = (error) => error;

  const seen = [await run('bank.pay').catch(caught)];
  server.handlers['tools/call'] = (_, __, request) => text(echo(request), { isError: true });
  seen.push(await run('bank.pay'));
  Object.assign(server.handlers, { ping: fail, initialize: fail });
  await run('bank.pay');
  seen.push(logged, await connect([config]).catch(caught));
  seen.push(await connect([{ ...config, headers: { key: 'broken\nheader-SECRET' } }]).catch(caught));
  for (const item of seen) expect(inspect(item)).toContain('[redacted]');
  seen.push(await connect([{ ...config, url: url.replace('//', '//user:SECRET@') }]).catch(caught));
  expect(seen.at(-1).message).toContain('move the credentials to headers');
  expect(inspect(seen, { depth: null })).not.toContain('SECRET');
});

test('headers are asked for before each call, and a token service that fails sends nothing', async () => {
  const echo = (_, __, { headers }) => text(`no ${headers.key} ${headers.key.at(-1)}`, { isError: true });
  const server = await oddServer([listed('pay')], { 'tools/call': echo });
  let asked = 0;
  const headers = vi.fn(async () => ({ key: `secret-${++asked}` }));
  const { run } = await connect([{ name: 'bank', url: server.url, headers, tools: { pay: { effect: 'write' } } }]);
  expect((await run('bank.pay')).message).toBe('no [redacted] 2');
  headers.mockRejectedValueOnce(new Error('away')).mockResolvedValueOnce({ key: undefined });
  expect([(await run('bank.pay')).status, (await run('bank.pay')).status]).toEqual(['rate_limited', 'rate_limited']);
  expect((await run('bank.pay')).message).toBe('no [redacted] 3');
  expect([server.calls.length, server.handshakes]).toEqual([2, 1]);
});

test('every part of an error reaches the model', async () => {
  const link = { type: 'resource', resource: { uri: 'log:1', text: 'line 3' } };
  const content = [{ type: 'text', text: 'x'.repeat(1200) }, link];
  const { server, pay } = await bank(
    () => ({
      result: { isError: true, content, structuredContent: { field: 'bic' } },
    }),
    { effect: 'write' },
  );
  expect((await pay()).message).toMatch(/x{1200}.*line 3.*bic/);
  server.handlers['tools/call'] = () => ({ error: { code: -32602, message: 'Bad.', data: { field: 'iban' } } });
  expect((await pay()).message).toMatch(/Bad\..*iban/);
});

test('an answer past the limit is not read, and leaves a mutation unknown', async () => {
  const { server, pay } = await bank(() => text('x'.repeat(limits.resultBytes)));
  await expect(pay()).rejects.toThrow(`over the limit of ${limits.resultBytes} bytes`);
  server.handlers['tools/call'] = () => text('Paid.');
  expect([(await pay()).data, server.calls.length]).toEqual(['Paid.', 2]);
});

describe('a tool that moves money', () => {
  const amount = vi.fn();
  const requiring = (properties) => ({ type: 'object', properties, required: Object.keys(properties) });

  test.each([
    [undefined, 'it has no output schema'],
    [{ type: 'object' }, 'requires no field'],
    [requiring({ result: { type: 'string' } }), '"result" in its output schema'],
    [requiring({ id: {}, success: { type: 'boolean' } }), '"success" in its output schema'],
    [requiring({ payment: requiring({ status: { enum: ['paid', 'declined'] } }) }), '"status" in its output schema'],
    [requiring({ id: { type: 'no such type' } }), 'is not valid'],
    [requiring({ zahlung: { enum: ['bezahlt', 'abgelehnt'] } }), '"zahlung"'],
    [requiring({ approved: { type: 'boolean' } }), '"approved"'],
    [requiring({ payment_status: { type: 'string' } }), '"payment_status"'],
  ])('stops the start if a refusal could fit the output schema %j', async (outputSchema, why) => {
    await expect(bank(undefined, { amount }, { outputSchema })).rejects.toMatchObject({
      code: 'invalid_config',
      message: expect.stringMatching(`${why}.*Give it a readResult`),
    });
    expect((await bank(undefined, { amount, readResult: vi.fn() }, { outputSchema })).names).toEqual(['bank.pay']);
  });

  test('may have a status that only a payment fits', async () => {
    const outputSchema = requiring({ status: { const: 'paid' } });
    const { server, pay } = await bank(() => text('{"status":"declined"}'), { amount }, { outputSchema });
    await expect(pay()).rejects.toThrow('does not fit its output schema');
    server.handlers['tools/call'] = () => text('{"status":"paid"}');
    expect((await pay()).status).toBe('ok');
  });

  test('needs a business key of its own, or to be repeatable', async () => {
    const compiled = async (options) => compileCatalog((await bank(undefined, { amount, ...options })).tools);
    await expect(compiled({})).rejects.toThrow('needs either this or `repeatable: true`');
    for (const options of [{ businessKey: vi.fn() }, { repeatable: true }])
      expect((await compiled(options)).get('bank.pay').handlers).toMatchObject(options);
  });

  test('is held to its output schema', async () => {
    const { server, pay, logged } = await bank(() => text('Konto gesperrt.'), { amount }, { outputSchema });
    await expect(pay()).rejects.toThrow(/does not fit its output schema.*Konto gesperrt/);
    server.handlers['tools/call'] = () => text('{"id":"p1"}', { structuredContent: { id: 'p1' } });
    expect([(await pay()).data, logged]).toEqual([{ id: 'p1' }, []]);
  });

  test('has its own code read each result, which cannot make a payment of an error', async () => {
    const readResult = ({ text, json }) =>
      json?.id ? outcome.ok(json.id) : text.startsWith('Konto') ? outcome.failed(text) : undefined;
    const { server, pay, logged } = await bank(undefined, { amount, readResult });
    const given = (...result) => {
      server.handlers['tools/call'] = () => text(...result);
      return pay().catch(({ message }) => ({ unknown: message }));
    };
    expect(await given('{"id":"p1","error":"slow"}')).toMatchObject({ status: 'ok', data: 'p1' });
    expect(await given('Konto gesperrt.')).toMatchObject({ status: 'failed', message: 'Konto gesperrt.' });
    expect(await given('Konto leer.', { isError: true })).toMatchObject({ status: 'failed' });
    expect((await given('Vielleicht.')).unknown).toContain('readResult gave no outcome for: Vielleicht.');
    expect(await given('{"id":"p1"}', { isError: true })).toHaveProperty('unknown');
    expect(logged).toEqual([]);
  });
});
