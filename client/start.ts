import { randomUUID } from 'node:crypto';
import { claimIn, nameIn } from '../auth/claims.js';
import { peekClaims } from '../auth/identity.js';
import { CountersignError } from '../protocol/errors.js';
import { checkLabel } from '../protocol/ids.js';
import type { TaskStatus } from '../protocol/task.js';
import { checkWork, directWork, oneCallOf, type Work } from '../protocol/work.js';
import type { Link } from './link.js';

export interface Submission {
  agent: string;
  goal: string;
  input?: unknown;
  /** Unique within the tenant. Submitting it again returns the first task. Default: a random one. */
  id?: string;
  /** The caller's JWT. */
  token: string;
  /** A label by which a payment run is listed and reviewed. */
  batch?: string;
}

/** One call of a tool that has `direct: true`, with no model. */
export interface DirectCall extends Pick<Submission, 'token' | 'batch'> {
  tool: string;
  args?: unknown;
  /** Unique within the tenant. Calling with it again returns the first task, so take it from what is being paid. */
  id: string;
}

type Asked = Omit<Submission, 'token'> | (Omit<DirectCall, 'token' | 'id'> & { id?: string });

export function tenantIn(token: string, claim: string): string {
  const claims = peekClaims(token);
  if (claimIn(claims, claim) !== undefined) return nameIn(claims, claim);
  throw new CountersignError(
    'refused',
    `The token has no "${claim}" claim. If another names the tenant, set COUNTERSIGN_TENANT_CLAIM.`,
  );
}

/** Refuses what no worker would admit, whatever its config. */
export function workOf(asked: Asked): Work {
  const { batch } = asked;
  const work =
    'tool' in asked
      ? directWork({ tool: asked.tool, args: asked.args, batch })
      : { agent: asked.agent, goal: asked.goal, input: asked.input, batch };
  checkWork(work);
  // By its agent, since the name that lists show for a direct call starts one too.
  if (oneCallOf(work.agent)?.kind === 'call' && asked.id === undefined) {
    throw new CountersignError('invalid_input', 'A direct call needs an "id", so that a retry cannot make it twice.');
  }
  return work;
}

/**
 * Starts a task and waits until a worker has admitted it, so that a bad token or an unknown agent throws here.
 * `unattended` saves that wait where the caller knows that no worker runs.
 */
export async function startTask(link: Link, asked: Submission | DirectCall, unattended = false): Promise<TaskStatus> {
  const work = workOf(asked);
  const { id = randomUUID() } = asked;
  checkLabel('task ID', id);
  const token = String(asked.token ?? '').trim();
  if (!link.http) {
    const tenant = tenantIn(token, link.settings.tenantClaim);
    return (await import('./temporal/start.js')).startWork(link, { work, tenant, id, token, unattended });
  }
  const body = 'tool' in asked ? { tool: asked.tool, args: asked.args, batch: asked.batch, id } : { ...work, id };
  const status = await link.http.send<TaskStatus>({ path: 'tasks', body, token: asked.token });
  if (token) link.http.remember(status.taskId, token);
  return status;
}
