import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { createRequire } from 'node:module';
import { json } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { connectMcp } from '../../tool-registry/mcp/source.js';

export const installed = (path) => createRequire(import.meta.url).resolve(`@modelcontextprotocol/${path}`);

export const context = (overrides = {}) => ({
  identity: { tenant: 'acme', subject: 'auth0|8f3', scopes: [] },
  taskId: 'acme/1',
  idempotencyKey: 'a'.repeat(64),
  signal: new AbortController().signal,
  ...overrides,
});

export async function connect(servers, { takenNames = [], logged = [] } = {}) {
  const write = (fields, message) => logged.push({ ...fields, message });
  const source = await connectMcp(servers, {
    takenNames,
    log: { debug: write, info: write, warn: write, error: write },
  });
  onTestFinished(source.close);
  const tool = (name) => source.tools.find((candidate) => candidate.name === name);
  const run = (name, args = {}, overrides = {}) => tool(name).run(args, context(overrides));
  return { ...source, names: source.tools.map(({ name }) => name), logged, tool, run };
}

export async function listen(handler) {
  const http = createServer(handler);
  const start = (port) => once(http.listen(port, '127.0.0.1'), 'listening');
  const stop = () => new Promise((resolve) => http.close(resolve).closeAllConnections());
  await start(0);
  const { port } = http.address();
  onTestFinished(stop);
  return { url: `http://127.0.0.1:${port}/mcp`, stop, restart: () => start(port) };
}

export const listed = (name, rest = {}) => ({ name, inputSchema: { type: 'object' }, ...rest });
export const text = (text, rest = {}) => ({ result: { content: [{ type: 'text', text }], ...rest } });

/**
 * A Streamable HTTP server written without the SDK, so that it can misbehave. A handler, named by its method,
 * returns the body of the reply, or nothing when it deals with the response itself.
 */
export async function oddServer(tools, handlers = {}) {
  const state = { calls: [], sessions: new Set(), handshakes: 0 };
  state.handlers = {
    initialize({ protocolVersion }, response) {
      const id = randomUUID();
      state.sessions.add(id);
      state.handshakes += 1;
      response.setHeader('mcp-session-id', id);
      return { result: { protocolVersion, capabilities: { tools: {} }, serverInfo: { name: 'odd', version: '1' } } };
    },
    ping: () => ({ result: {} }),
    'tools/list': () => ({ result: { tools } }),
    'tools/call': () => text('done'),
    ...handlers,
  };
  const server = await listen(async (request, response) => {
    const session = request.headers['mcp-session-id'];
    if (request.method === 'DELETE') state.sessions.delete(session);
    if (request.method !== 'POST') return response.writeHead(405).end();
    const { id, method, params } = await json(request);
    if (id === undefined) return response.writeHead(202).end();
    if (method !== 'initialize' && !state.sessions.has(session)) return response.writeHead(404).end();
    if (method === 'tools/call') state.calls.push(params);
    const reply = await state.handlers[method](params, response, request);
    if (!reply) return;
    response.setHeader('content-type', 'application/json').end(JSON.stringify({ jsonrpc: '2.0', id, ...reply }));
  });
  return Object.assign(state, server);
}
