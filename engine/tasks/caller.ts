import { type Envelope, unseal } from '../../auth/envelope.js';
import type { Grant } from '../../auth/identity.js';
import { CountersignError } from '../../protocol/errors.js';
import { belongsTo, reservedId } from '../../protocol/ids.js';
import { isObject, type Json } from '../../protocol/json.js';
import type { Refused } from '../../protocol/messages.js';
import { checkWork, type Work } from '../../protocol/work.js';
import type { LoopServices, Services } from '../services.js';

export const refusal = (message: string): CountersignError => new CountersignError('refused', message);

export const revoked = (subject: string): CountersignError =>
  refusal(`The token of ${subject} was revoked. Get a new one.`);

/** A refusal is an answer. Anything else is thrown, and so tried again. */
export function asRefused(error: unknown): Refused {
  if (!(error instanceof CountersignError) || error.code === 'unavailable') throw error;
  const code = error.code === 'conflict' ? 'conflict' : 'refused';
  return { status: 'refused', error: { code, message: error.message } };
}

export async function openEnvelope(services: LoopServices, taskId: string, sealed: string): Promise<Envelope> {
  const envelope = await unseal(sealed, services.deploymentKeys);
  if (!isObject(envelope) || envelope.taskId !== taskId || typeof envelope.token !== 'string') {
    throw refusal('The envelope was sealed for another task. Start tasks through the client or `countersign run`.');
  }
  const work: object = envelope;
  checkWork(work);
  return { ...work, taskId, token: envelope.token };
}

export function checkTaskId(taskId: string, { tenant }: Grant, triggered?: boolean): void {
  if (!belongsTo(taskId, tenant))
    throw refusal(`The token is for the tenant ${tenant}, and the task ID is not. Check COUNTERSIGN_TENANT_CLAIM.`);
  const reserved = reservedId(taskId, triggered);
  if (reserved) throw reserved;
}

export async function parseInput({ agents }: Services, work: Work): Promise<Json> {
  const agent = agents.get(work.agent);
  if (!agent) throw refusal(`There is no agent "${work.agent}". Use one of: ${[...agents.keys()].join(', ')}.`);
  const parsed = (await agent.input?.parse(work.input)) ?? { ok: true, value: work.input ?? null };
  if (parsed.ok) return parsed.value;
  throw refusal(`The input does not fit the agent "${agent.name}": ${parsed.problem}`);
}

/**
 * Tools outside a caller's scopes are hidden, so with a token that has none, the agent would seem to lack them. The
 * token is refused only where that is surely a mistake: it has no claim for scopes at all, and could use no tool.
 */
export function checkScopes({ agents, log }: LoopServices, taskId: string, agent: string, grant: Grant): void {
  if (grant.scopes.length > 0) return;
  const tools = [...(agents.get(agent)?.tools.values() ?? [])];
  const hidden = tools.filter(({ scopes }) => scopes.length > 0);
  const [example] = hidden;
  if (!example) return;

  const absent = grant.absentScopeClaims?.map((name) => `"${name}"`).join(' or ');
  const cause =
    `The token has no scopes${absent ? `, as it has no ${absent} claim` : ''}, and ${hidden.length} of the ` +
    `${tools.length} tools of the agent "${agent}" need some: ${example.name} needs ${example.scopes.join(', ')}. ` +
    'Ask your identity provider for them, or name their claim in `identity.claims.scopes`.';
  if (absent && hidden.length === tools.length) throw refusal(cause);
  log.warn({ taskId, tenant: grant.tenant, cause }, 'A token has no scopes, so tools are hidden.');
}
