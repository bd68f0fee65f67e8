import { type Envelope, unseal } from '../auth/envelope.js';
import { CountersignError } from '../protocol/errors.js';
import { belongsTo } from '../protocol/ids.js';
import { isObject, type Json } from '../protocol/json.js';
import type { Activities, Admission } from '../protocol/messages.js';
import { checkWork, fingerprintOf, reusedId, type Work } from '../protocol/work.js';
import { statusOf } from '../store/status.js';
import { findTask, insertTask, type NewTask } from '../store/tasks.js';
import type { LoopServices } from './services.js';

const refusal = (message: string): CountersignError => new CountersignError('refused', message);

async function open({ deploymentKeys }: LoopServices, taskId: string, sealed: string): Promise<Envelope> {
  const envelope = await unseal(sealed, deploymentKeys);
  if (!isObject(envelope) || envelope.taskId !== taskId || typeof envelope.token !== 'string') {
    throw refusal('The envelope was sealed for another task. Start tasks through the client or `countersign run`.');
  }
  const work: object = envelope;
  checkWork(work);
  return { ...work, taskId, token: envelope.token };
}

async function parseInput({ agents }: LoopServices, work: Work): Promise<Json> {
  const agent = agents.get(work.agent);
  if (!agent) throw refusal(`There is no agent "${work.agent}". Use one of: ${[...agents.keys()].join(', ')}.`);
  const parsed = (await agent.input?.parse(work.input)) ?? { ok: true, value: work.input ?? null };
  if (parsed.ok) return parsed.value;
  throw refusal(`The input does not fit the agent "${agent.name}": ${parsed.problem}`);
}

async function store({ database }: LoopServices, task: NewTask): Promise<Admission> {
  const stored = await insertTask(database, task);
  if (stored === 'inserted') return { status: 'admitted' };
  if (stored === 'revoked') throw refusal(`The token of ${task.subject} was revoked. Get a new one.`);
  const first = await findTask(database.sql, task.id);
  if (first?.fingerprint !== task.fingerprint) throw reusedId(task.id);
  return first.state === 'running'
    ? { status: 'admitted' }
    : { status: 'ended', result: await statusOf(database.sql, first) };
}

/** Verifies the caller as of the task's start and stores the grant. A refusal stores nothing, so the ID stays free. */
export const admit =
  (services: LoopServices): Activities['admit'] =>
  async ({ taskId, envelope: sealed, startedAt }) => {
    try {
      const envelope = await open(services, taskId, sealed);
      const grant = await services.verifyToken(envelope.token, new Date(startedAt));
      if (!belongsTo(taskId, grant.tenant)) {
        throw refusal(
          `The token is for the tenant ${grant.tenant}, and the task ID is not. Check COUNTERSIGN_TENANT_CLAIM.`,
        );
      }
      return await store(services, {
        ...grant,
        id: taskId,
        agent: envelope.agent,
        goal: envelope.goal,
        input: await parseInput(services, envelope),
        fingerprint: fingerprintOf(envelope),
        batch: envelope.batch ?? null,
        scheduledAt: null,
      });
    } catch (error) {
      if (!(error instanceof CountersignError) || error.code === 'unavailable') throw error;
      return {
        status: 'refused',
        error: { code: error.code === 'conflict' ? 'conflict' : 'refused', message: error.message },
      };
    }
  };
