// The HTTP door, which keeps no state, runs no tool, and holds no key that signs or opens anything.

import { setMaxListeners } from 'node:events';
import type { RequestListener, Server, ServerResponse } from 'node:http';
import { getRequestListener } from '@hono/node-server';
import type { IdentityConfig } from '../auth/identity.js';
import type { Config } from '../config/define.js';
import { checkIdentity, inboxShape, issuersOf } from '../config/people.js';
import { type Environment, loadSettings } from '../config/settings.js';
import type { Logger } from '../protocol/log.js';
import { guardedService } from '../service/guarded.js';
import { checked } from '../tool-registry/checking.js';
import { createLogger } from '../workers/log.js';
import { createApp } from './app.js';

/** Longer than a decision waits for its receipt. */
const DRAIN_MS = 45_000;

interface DoorOptions {
  config: Pick<Config, 'identity' | 'approvers' | 'inbox'>;
  env?: Environment;
  log?: Logger;
}

interface Door {
  listener: RequestListener;
  /** Takes no new request, answers each open wait with how its task stands, and lets the other requests end. */
  close(server: Server): Promise<void>;
}

/** Hono's body limit copies a request of no stated length, and Node's `Request` cannot copy the adapter's own kind. */
function copyable(request: Request): Request {
  const { url, method, headers } = request;
  if (method !== 'POST' || headers.has('content-length')) return request;
  return new Request(url, { method, headers, body: request.body, signal: request.signal, duplex: 'half' });
}

/** `dev` accepts the tokens that it mints and the inbox that it serves, beside the config's. */
export async function prepareDoor(
  { config, env, log: given }: DoorOptions,
  dev?: { issuer: IdentityConfig; inbox: string },
): Promise<Door> {
  const settings = { ...loadSettings(env), url: undefined };
  const log = given ?? createLogger(settings.env.COUNTERSIGN_LOG_LEVEL);
  const issuers = issuersOf(config.identity && checkIdentity(config.identity), dev?.issuer);
  const configured = config.inbox && checked('inbox', inboxShape, config.inbox).origin;
  const inboxes = [dev?.inbox, configured].filter((each) => each !== undefined);
  const service = await guardedService(settings, issuers, config.approvers ?? [], log);
  const closing = new AbortController();
  // Every open request listens for this signal.
  setMaxListeners(0, closing.signal);
  const app = createApp(service, log, closing.signal, inboxes);
  // The process may be a worker's too, whose tools expect Node's own `Request` and `Response`.
  const serve = getRequestListener((request) => app.fetch(copyable(request)), { overrideGlobalObjects: false });
  const open = new Set<ServerResponse>();

  return {
    listener(request, response) {
      open.add(response.on('close', () => open.delete(response)));
      response.setHeader('cache-control', 'no-store');
      if (closing.signal.aborted) response.shouldKeepAlive = false;
      void serve(request, response);
    },
    async close(server) {
      for (const response of open) response.shouldKeepAlive = false;
      const timer = setTimeout(() => server.closeAllConnections(), DRAIN_MS);
      const drained = new Promise((resolve) => server.close(resolve));
      closing.abort();
      await drained;
      clearTimeout(timer);
      await service.close();
    },
  };
}
