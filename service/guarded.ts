// The service for a front that has callers of its own. Each caller is verified by their token, and confined to its
// tenant.

import { parsePublicKey } from '../auth/deployment-keys.js';
import { createTokenVerifier, type Grant, type IdentityConfig } from '../auth/identity.js';
import { type Approvers, signsFor, whyOutOfOffice } from '../auth/quorum.js';
import type { ApproverEntry } from '../config/define.js';
import { compileApprovers } from '../config/people.js';
import { requireDatabase, type Settings } from '../config/settings.js';
import { temporalTarget } from '../config/temporal.js';
import { revoked } from '../engine/tasks/caller.js';
import { within } from '../protocol/bounded.js';
import { CountersignError, messageOf } from '../protocol/errors.js';
import type { Logger } from '../protocol/log.js';
import { publishedTools } from '../store/configs.js';
import { openDatabase } from '../store/database.js';
import { checkNamespace } from '../store/deployment.js';
import { checkSchema } from '../store/schema.js';
import { isRevoked } from '../store/tasks.js';
import { createLink } from '../temporal/link.js';
import { type Caller, Denied, OPERATE, READ } from './caller.js';
import { contextOf } from './operation.js';
import { Quota } from './quota.js';
import { isSignInToken, NOBODY, type Standing, standingOfSignIn } from './sign-in.js';
import { type Name, OPERATIONS, perform } from './table.js';

const PROBE_DEADLINE_MS = 4000;
const PROBE_TRUSTED_MS = 1000;

/** A store is away. Unlike other such errors, its message names no host or setting, and is meant for the caller. */
export class Away extends CountersignError {}

/**
 * Checks that a store answers, and fails sooner than the store's own client would. Requests share a probe, and trust
 * its success for a moment.
 */
function probeOf(store: string, log: Logger, ask: () => Promise<unknown>): () => Promise<void> {
  let asking: Promise<void> | undefined;
  let answeredAt = -Infinity;
  async function probe(): Promise<void> {
    try {
      await within(PROBE_DEADLINE_MS, ask);
      answeredAt = performance.now();
    } catch (error) {
      log.error({ cause: messageOf(error) }, `${store} is not answering.`);
      throw new Away('unavailable', `The server cannot use ${store}. Try again. Its log has the cause.`);
    } finally {
      asking = undefined;
    }
  }
  return async () => {
    if (performance.now() - answeredAt < PROBE_TRUSTED_MS) return;
    asking ??= probe();
    await asking;
  };
}

const quotaKeyOf = ({ tenant, subject }: Pick<Caller, 'tenant' | 'subject'>): string =>
  JSON.stringify([tenant, subject]);

export interface GuardedService {
  /** `left` aborts when the caller hangs up. Only a sign-in chooses its `tenant`. */
  authenticate(token: string | undefined, left: AbortSignal, tenant?: string): Promise<Caller>;
  /** For the operations that take no token. Only what a passkey has signed counts against their shared rate. */
  stranger(left: AbortSignal): Promise<Caller>;
  perform(caller: Caller, name: Name, input: unknown): Promise<unknown>;
  /** For a client that has yet to get a token: who issues them, for whom, and the scopes that direct tools take. */
  issuers: Pick<IdentityConfig, 'issuer' | 'audience'>[];
  toolScopes(): Promise<string[]>;
  /** Throws unless both stores answer. */
  checkHealth(): Promise<void>;
  close(): Promise<void>;
}

export async function guardedService(
  settings: Settings,
  issuers: IdentityConfig[],
  entries: ApproverEntry[],
  log: Logger,
): Promise<GuardedService> {
  const approvers = compileApprovers(entries);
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

  const context = contextOf(link, database, log, approvers);
  // Strangers share each reading of the approvers, so that a flood of them takes one connection at most.
  let reading: Promise<Approvers> | undefined;
  const forStrangers = {
    ...context,
    approvers(): Promise<Approvers> {
      reading ??= context.approvers().finally(() => {
        reading = undefined;
      });
      return reading;
    },
  };
  const verifyToken = createTokenVerifier(issuers);
  const quota = new Quota();
  const postgres = probeOf('PostgreSQL', log, () => checkSchema(database.sql));
  const temporal = probeOf('Temporal', log, () =>
    link.use((client) =>
      client.withDeadline(Date.now() + PROBE_DEADLINE_MS, () => client.workflowService.getSystemInfo({})),
    ),
  );

  async function checkRevocation({ tenant, subject, grantedAt }: Grant): Promise<void> {
    if (await isRevoked(database.sql, tenant, subject, grantedAt))
      throw new Denied('invalid_token', revoked(subject).message);
  }

  /** `recheck` throws if they have lost their standing during a wait. */
  function callerOf(standing: Standing, left: AbortSignal, recheck: () => Promise<unknown>): Caller {
    const key = quotaKeyOf(standing);
    return {
      ...standing,
      left,
      async waiting(wait) {
        const result = await quota.waiting(key, wait);
        await recheck();
        return result;
      },
      spend: (requests) => quota.spend(key, requests),
    };
  }

  async function signedIn(token: string, left: AbortSignal, tenant?: string): Promise<Caller> {
    const check = (): Promise<Standing> => standingOfSignIn(context, token, tenant);
    await postgres();
    const standing = await check();
    quota.spend(quotaKeyOf(standing));
    return callerOf(standing, left, check);
  }

  return {
    async stranger(left) {
      await postgres();
      return callerOf(NOBODY, left, async () => {});
    },
    async authenticate(token, left, named) {
      if (!token) throw new Denied('no_token', 'There is no token. Send one as "Authorization: Bearer TOKEN".');
      if (isSignInToken(token)) return signedIn(token, left, named);
      const grant = await verifyToken(token, new Date()).catch((error: unknown) => {
        throw error instanceof CountersignError && error.code === 'refused'
          ? new Denied('invalid_token', error.message)
          : error;
      });
      const { tenant, subject, scopes } = grant;
      quota.spend(quotaKeyOf(grant));
      await postgres();
      await checkRevocation(grant);
      const standing = {
        tenant,
        subject,
        scopes,
        verified: true,
        token,
        reads: scopes.includes(READ),
        operates: scopes.includes(OPERATE),
        approves: [...approvers.values()].some(
          (approver) =>
            approver.subject === subject && !whyOutOfOffice(approver, new Date()) && signsFor(approver, tenant),
        ),
      };
      return callerOf(standing, left, () => checkRevocation(grant));
    },
    async perform(caller, name, input) {
      if (OPERATIONS[name].needsTemporal) await temporal();
      return perform(OPERATIONS[name].who === 'anyone' ? forStrangers : context, caller, name, input);
    },
    issuers: issuers.map(({ issuer, audience }) => ({ issuer, audience })),
    async toolScopes() {
      const tools = await publishedTools(database.sql, settings.taskQueue);
      return [...new Set(tools.flatMap(({ scopes, repeatable }) => (repeatable ? [] : scopes)))].sort();
    },
    async checkHealth() {
      await Promise.all([postgres(), temporal()]);
    },
    close: () => link.close(),
  };
}
