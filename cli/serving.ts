import { once } from 'node:events';
import { createServer, type RequestListener, type Server } from 'node:http';
import { Option } from 'commander';
import { CountersignError, messageOf } from '../protocol/errors.js';
import type { Worker } from '../workers/worker.js';
import { usageError } from './options.js';

export interface Address {
  host: string;
  port: number;
}

export function asAddress(text: string): Address {
  const [, host, bracketed, port] = /^(?:([\w.-]+)|\[([\da-f:]+)\]):(\d{1,5})$/i.exec(text) ?? [];
  if (port && Number(port) < 65_536) return { host: host ?? bracketed ?? '', port: Number(port) };
  throw usageError('Expected HOST:PORT, such as 127.0.0.1:8080.');
}

export const addressOption = (byDefault: string): Option =>
  new Option('--address <host:port>', 'where to listen').argParser(asAddress).default(asAddress(byDefault), byDefault);

/** `bound` is the address as an IP and a real port, whatever was asked for. */
export async function listen(address: Address, listener?: RequestListener): Promise<{ server: Server; bound: string }> {
  const server = createServer(listener).listen(address);
  await once(server, 'listening').catch((error: unknown) => {
    throw new CountersignError('unavailable', `Cannot serve there (${messageOf(error)}). Choose another address.`);
  });
  const { address: ip, family, port } = server.address() as { address: string; family: string; port: number };
  return { server, bound: `${family === 'IPv6' ? `[${ip}]` : ip}:${port}` };
}

/**
 * Resolves and tries an address for Temporal's metrics server, which takes no host name and says little when its port
 * is in use.
 */
export async function freeAddress(address: Address): Promise<string> {
  const { server, bound } = await listen(address);
  await once(server.close(), 'close');
  return bound;
}

const INTERRUPTED = 130;
/** Under `npx`, one Ctrl-C arrives twice: from the terminal and from npm. */
const ECHO_MS = 250;

export interface Stopping {
  readonly asked: boolean;
  whenAsked: Promise<void>;
}

/** Takes over Ctrl-C and SIGTERM. The first asks for a clean stop, and a later Ctrl-C ends the process at once. */
export function listenForStop(announce: () => void): Stopping {
  let askedAt: number | undefined;
  const whenAsked = new Promise<void>((resolve) => {
    const hear = (signal: NodeJS.Signals): void => {
      if (askedAt === undefined) announce();
      askedAt ??= Date.now();
      if (signal === 'SIGINT' && Date.now() - askedAt > ECHO_MS) process.exit(INTERRUPTED);
      resolve();
    };
    process.on('SIGINT', hear).on('SIGTERM', hear);
  });
  return {
    whenAsked,
    get asked() {
      return askedAt !== undefined;
    },
  };
}

/** Resolves once the worker, if there is one, has drained. */
export async function serveUntil({ whenAsked }: Stopping, worker?: Worker): Promise<void> {
  // A signal handler alone does not keep a process alive.
  const alive = setInterval(() => {}, 60_000);
  await Promise.race([whenAsked, worker?.run() ?? whenAsked]).finally(() => clearInterval(alive));
  await worker?.shutdown();
}

export function healthListener(worker: Worker): RequestListener {
  return async ({ url = '' }, response) => {
    if (url.split('?')[0] !== '/healthz') {
      response.writeHead(404).end();
      return;
    }
    const health = await worker.health();
    response.writeHead(health.ok ? 200 : 503, { 'content-type': 'application/json' }).end(JSON.stringify(health));
  };
}
