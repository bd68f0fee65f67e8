// The HTTP door. It keeps no state, runs no tool, and holds no key that signs or opens anything.
import type { RequestListener, Server, ServerResponse } from 'node:http';
import { getRequestListener } from '@hono/node-server';
import { parsePublicKey } from '../auth/deployment-keys.js';
import { createTokenVerifier, type IdentityConfig } from '../auth/identity.js';
import { createLink } from '../client/link.js';
import type { Config } from '../config/define.js';
import { checkIdentity } from '../config/identity.js';
import { compileApprovers } from '../config/people.js';
import { type Environment, loadSettings, requireDatabase } from '../config/settings.js';
import { temporalTarget } from '../config/temporal.js';
import { CountersignError } from '../protocol/errors.js';
import type { Logger } from '../protocol/log.js';
import { openDatabase } from '../store/database.js';
import { checkNamespace } from '../store/namespace.js';
import { checkSchema } from '../store/schema.js';
import { createLogger } from '../workers/log.js';
import { createApp } from './app.js';
import { Endings } from './endings.js';
import { Quota } from './quota.js';
import { probesOf } from './stores.js';

/** Longer than a decision waits for its receipt. */
const DRAIN_MS = 45_000;

interface DoorOptions {
  config: Pick<Config, 'identity' | 'approvers'>;
  env?: Environment;
  log?: Logger;
}

interface Door {
  listener: RequestListener;
  /** Takes no new request, answers each open wait with how its task stands, and lets the other requests end. */
  close(server: Server): Promise<void>;
}

/** `devIssuer` is for `dev` alone, which accepts the tokens that it mints beside the config's. */
export async function prepareDoor({ config, env, log: given }: DoorOptions, devIssuer?: IdentityConfig): Promise<Door> {
  const settings = { ...loadSettings(env), url: undefined };
  const log = given ?? createLogger(settings.env.COUNTERSIGN_LOG_LEVEL);
  const issuers = [config.identity && checkIdentity(config.identity), devIssuer].filter((each) => each !== undefined);
  if (issuers.length === 0) {
    throw new CountersignError(
      'invalid_config',
      'The config has no `identity`, so no token could be verified. Add one, or use `countersign dev`.',
    );
  }
  const approvers = compileApprovers(config.approvers ?? []);
  parsePublicKey(settings.publicKey);
  const { namespace } = temporalTarget(settings);
  const link = createLink(settings);
  const database = link.database ?? openDatabase(requireDatabase(settings));
  try {
    await checkSchema(database.sql);
    await checkNamespace(database.sql, namespace);
  } catch (error) {
    await link.close();
    throw error;
  }

  const endings = new Endings(database.sql);
  const [verifyToken, probes, quota] = [createTokenVerifier(issuers), probesOf(link, log), new Quota()];
  const app = createApp({ link, database, approvers, verifyToken, probes, quota, endings, log });
  // The process may be a worker's too, whose tools expect Node's own `Request` and `Response`.
  const serve = getRequestListener(app.fetch, { overrideGlobalObjects: false });
  const open = new Set<ServerResponse>();
  let closing = false;

  return {
    listener(request, response) {
      open.add(response.on('close', () => open.delete(response)));
      response.setHeader('cache-control', 'no-store');
      if (closing) response.shouldKeepAlive = false;
      void serve(request, response);
    },
    async close(server) {
      closing = true;
      for (const response of open) response.shouldKeepAlive = false;
      const timer = setTimeout(() => server.closeAllConnections(), DRAIN_MS);
      const drained = new Promise((resolve) => server.close(resolve));
      endings.close();
      await drained;
      clearTimeout(timer);
      await link.close();
    },
  };
}
