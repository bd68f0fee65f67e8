// Who is asking, and what they may see and do. All of it ends at their token's tenant.
import type { Grant } from '../auth/identity.js';
import { revoked } from '../engine/tasks/caller.js';
import { CountersignError } from '../protocol/errors.js';
import { isRevoked } from '../store/task-list.js';
import type { Context } from './context.js';
import { Problem } from './problem.js';

const READ = 'countersign:read';
const OPERATE = 'countersign:operate';

export interface Caller extends Grant {
  token: string;
  /** Tells callers apart across tenants. */
  key: string;
  /** The only subject whose tasks and effects they see. Undefined if they see the whole tenant's. */
  tasksOf: string | undefined;
  /** The same for requests. */
  requestsOf: string | undefined;
  operates: boolean;
}

const unknown = (message: string): Problem => new Problem(401, 'refused', message);

export async function checkRevocation({ database }: Context, { tenant, subject, grantedAt }: Grant): Promise<void> {
  if (await isRevoked(database.sql, tenant, subject, grantedAt)) throw unknown(revoked(subject).message);
}

export async function authenticate(context: Context, authorization = ''): Promise<Caller> {
  const token = /^Bearer +(\S+)$/i.exec(authorization)?.[1];
  if (!token) throw unknown('There is no token. Send one as "Authorization: Bearer TOKEN".');
  const grant = await context.verifyToken(token, new Date()).catch((error: unknown) => {
    throw error instanceof CountersignError && error.code === 'refused' ? unknown(error.message) : error;
  });
  const { tenant, subject, scopes } = grant;
  const key = JSON.stringify([tenant, subject]);
  context.quota.spend(key);
  await context.probes.postgres();
  await checkRevocation(context, grant);

  const tasksOf = scopes.includes(READ) ? undefined : subject;
  const approves = [...context.approvers.values()].some(
    ({ tenants, ...approver }) => approver.subject === subject && (tenants.includes(tenant) || tenants.includes('*')),
  );
  return {
    ...grant,
    token,
    key,
    tasksOf,
    requestsOf: approves ? undefined : tasksOf,
    operates: scopes.includes(OPERATE),
  };
}

export const covers = (only: string | undefined, subject: string | undefined): boolean =>
  only === undefined || only === subject;

/** For a request that names a tenant. */
export const isOwnTenant = (caller: Caller, tenant: string | undefined): boolean => covers(tenant, caller.tenant);

export const notOperator = (action: string): Problem =>
  new Problem(403, 'refused', `${action} takes the scope ${OPERATE}, which the token lacks.`);
