import { randomUUID } from 'node:crypto';
import { mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import { createMcpHandler } from '@modelcontextprotocol/server';
import { expect, onTestFinished, test, vi } from 'vitest';
import { pdf, png } from '../files/samples.js';
import { connect, installed, listen } from './helpers.js';
import { statelessServer } from './stateless-server.mjs';

const node = (...args) => ({ command: process.execPath, args });

function scratch() {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'countersign-mcp-')));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

/** The package's own HTTP entry point listens on every interface, so its server is mounted on loopback here. */
async function everythingOverHttp() {
  const { server, cleanup } = (await import(installed('server-everything/dist/server/index.js'))).createServer();
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID });
  await server.connect(transport);
  onTestFinished(() => cleanup(transport.sessionId));
  return { url: (await listen((request, response) => transport.handleRequest(request, response))).url };
}

test.each([
  ['stdio', () => node(installed('server-everything/dist/index.js'), 'stdio')],
  ['Streamable HTTP', everythingOverHttp],
])('server-everything over %s', async (_, start) => {
  const { run, tool, skipped } = await connect([{ name: 'all', trustAnnotations: true, ...(await start()) }]);
  expect(skipped).toEqual([{ server: 'all', tool: 'simulate-research-query', reason: 'It runs only as an MCP task.' }]);
  expect(tool('all.echo').effect).toBe('read');
  expect(await run('all.echo', { message: 'hi' })).toMatchObject({ status: 'ok', data: 'Echo: hi' });
  expect((await run('all.get-structured-content', { location: 'Chicago' })).data).toHaveProperty('temperature');
  const image = await run('all.get-tiny-image');
  expect(image.data).toContainEqual({ type: 'image', mimeType: 'image/png' });
  expect(image.files).toMatchObject([{ type: 'image/png' }]);
  expect(await run('all.get-sum', { a: 'one' })).toMatchObject({
    status: 'failed',
    message: expect.stringContaining('number'),
  });
});

test('server-filesystem', async () => {
  const [folder, outside] = [scratch(), scratch()];
  const files = node(installed('server-filesystem/dist/index.js'), folder);
  const { run, tool, tools, skipped } = await connect([
    { name: 'trusted', trustAnnotations: true, ...files },
    { name: 'plain', ...files },
  ]);
  expect(skipped).toEqual([]);
  const effects = ['read_text_file', 'create_directory', 'write_file'].map((name) => tool(`trusted.${name}`).effect);
  expect(effects).toEqual(['read', 'write', 'destructive']);
  const untrusted = tools.filter(({ name }) => name.startsWith('plain.'));
  expect(new Set(untrusted.map(({ effect }) => effect))).toEqual(new Set(['destructive']));

  const path = join(folder, 'note.txt');
  expect((await run('plain.write_file', { path, content: 'paid' })).status).toBe('ok');
  expect((await run('trusted.read_text_file', { path })).data).toEqual({ content: 'paid' });
  for (const { name, type, data } of [pdf(), png()]) {
    writeFileSync(join(folder, name), data);
    const read = await run('trusted.read_media_file', { path: join(folder, name) });
    expect(read.files).toMatchObject([{ type, data }]);
    expect(JSON.stringify(read.data)).not.toContain(data.toString('base64'));
  }
  await expect(run('plain.write_file', { path: join(outside, 'note.txt'), content: '' })).rejects.toThrow(
    'Access denied',
  );
  const refused = await run('trusted.create_directory', { path: join(outside, 'notes') });
  expect(refused).toMatchObject({ status: 'failed', message: expect.stringContaining('Access denied') });
});

test('a stdio server that dies is started again, and only a call that it had received is in doubt', async () => {
  const file = join(scratch(), 'effects');
  const script = fileURLToPath(new URL('crashing-server.mjs', import.meta.url));
  const { run, close, logged } = await connect([{ name: 'x', ...node(script, file), env: { API_KEY: 'sk_test_51' } }]);
  const effects = () => readFileSync(file, 'utf8').split('\n').length - 1;
  const hasEnded = (pid) => vi.waitFor(() => expect(() => process.kill(pid, 0)).toThrow(), 10_000);

  await expect(run('x.append', { crash: true })).rejects.toThrow('Connection closed');
  expect(effects()).toBe(1);

  const pids = (await Promise.all([run('x.append'), run('x.append')])).map(({ data }) => Number(data));
  expect(pids[1]).toBe(pids[0]);
  process.kill(pids[0]);
  await hasEnded(pids[0]);
  const last = Number((await run('x.append')).data);
  await expect(run('x.misreport')).rejects.toThrow('Output validation error');

  await close();
  await hasEnded(last);
  expect((await run('x.append')).status).toBe('rate_limited');
  expect(effects()).toBe(4);
  expect(logged).toContainEqual(expect.objectContaining({ server: 'x', line: 'starting with [redacted]' }));
});

test('a command that does not exist stops the start', async () => {
  await expect(connect([{ name: 'x', command: join(scratch(), 'absent') }])).rejects.toMatchObject({
    code: 'unavailable',
    message: expect.stringMatching(/"x" gave no tools: .*ENOENT.*Check its command/),
  });
});

async function statelessOverHttp() {
  const handler = createMcpHandler(statelessServer, { legacy: 'reject' });
  const { url } = await listen(async (request, response) => {
    const { method, headers } = request;
    const answer = await handler.fetch(new Request(url, { method, headers, body: await buffer(request) }));
    response.writeHead(answer.status, Object.fromEntries(answer.headers)).end(await answer.text());
  });
  return { url };
}

test.each([
  ['stdio', () => node(fileURLToPath(new URL('stateless-server.mjs', import.meta.url)), 'stdio')],
  ['Streamable HTTP', statelessOverHttp],
])('a server of the revision 2026-07-28 alone, over %s', async (_, start) => {
  const { run } = await connect([{ name: 'x', ...(await start()) }]);
  const pay = async () => JSON.parse((await run('x.pay', { region: 'eu' })).data);
  const first = await pay();
  expect(first.key).toBe('a'.repeat(64));
  await expect(run('x.confirm')).rejects.toThrow('input_required');
  expect(await pay()).toMatchObject({ pid: first.pid, calls: first.calls + 2 });
});
