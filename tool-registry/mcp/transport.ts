import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import { StreamableHTTPClientTransport, type Transport } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { bounded } from '../../protocol/bounded.js';
import type { Duration } from '../../protocol/duration.js';
import { limits } from '../../protocol/limits.js';
import type { HttpHeaders, McpServer } from './server.js';

/** An HTTP answer that is given before a request reaches a tool: bad credentials, a lost session or throttling. */
export class TurnedAway extends Error {
  constructor(
    readonly status: number,
    readonly retryAfter: Duration | undefined,
  ) {
    super(`HTTP ${status}`);
  }
}

/** The SDK's own error for these answers leaves out `Retry-After`. */
async function fetchOrTurnAway(url: string | URL, init: RequestInit | undefined, own: HttpHeaders): Promise<Response> {
  const headers = new Headers(init?.headers);
  for (const [name, value] of Object.entries(own)) headers.set(name, value);
  const response = await fetch(url, { ...init, headers });
  if (![401, 403, 404, 429].includes(response.status)) return bounded(response, limits.resultBytes);
  await response.body?.cancel();
  const seconds = response.headers.get('retry-after') ?? '';
  throw new TurnedAway(response.status, /^\d{1,6}$/.test(seconds) ? `${seconds}s` : undefined);
}

export function createTransport(
  server: McpServer,
  headers: () => HttpHeaders,
  onStderr: (line: string) => void,
): Transport {
  if ('url' in server) {
    // With no `authProvider` the SDK never posts a request twice. It resumes a broken stream with a GET.
    return new StreamableHTTPClientTransport(new URL(server.url), {
      fetch: (url, init) => fetchOrTurnAway(url, init, headers()),
    });
  }
  const { command, args, env, cwd } = server;
  const transport = new StdioClientTransport({
    command,
    args,
    env,
    cwd,
    stderr: 'pipe',
    maxBufferSize: limits.resultBytes,
  });
  createInterface({ input: transport.stderr as Readable }).on('line', onStderr);
  return transport;
}
