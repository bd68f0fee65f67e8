// A send: the claim, the witness and the handler. `ends.ts` records how it ended.

import { within } from '../../protocol/bounded.js';
import { messageOf } from '../../protocol/errors.js';
import { batched, groupBy } from '../../protocol/groups.js';
import { CANCELLED, TERMINATED } from '../../protocol/task.js';
import { excerpt } from '../../protocol/text.js';
import type { Send } from '../../protocol/witness.js';
import { only } from '../../store/database.js';
import { endTerminated } from '../../store/ending.js';
import { type Fate, fatesOf, sendsOf } from '../../store/losses.js';
import { findTasks, stopTask, type Task, workflowOf } from '../../store/tasks.js';
import { isSuccess } from '../../tool-registry/outcome.js';
import { passGate } from '../gate/pass.js';
import type { Resending, Sending } from '../gate/snapshot.js';
import type { Services } from '../services.js';
import { unlessBehind } from '../witness.js';
import { type Ended, outcomeOf, recordEnds, recordLateSuccess } from './ends.js';
import { keepReceipts } from './files.js';
import { invoke, type Job } from './invoke.js';

/** How long the end of one send waits for the rest of its group, so that one transaction records them all. */
const LINGER_MS = 20;

/** Two clocks, because the monotonic one stops with a suspended machine, and the other can be set back. */
function stopwatch(): () => number {
  const monotonic = performance.now();
  const wall = Date.now();
  return () => Math.max(performance.now() - monotonic, Date.now() - wall);
}

/**
 * An operator can cancel or terminate in the Temporal UI, and a queued call can run before the rows have heard. So each
 * claim asks first, about a child's parent too. If Temporal does not answer, this throws.
 */
async function catchUp({ database, host }: Services, tasks: Task[]): Promise<void> {
  const parentIds = tasks.flatMap(({ parent }) => parent ?? []);
  const parents = parentIds.length > 0 ? await findTasks(database.sql, parentIds) : [];
  for (const [workflowId, served] of groupBy([...parents, ...tasks], workflowOf)) {
    const news = await host.newsOf(workflowId);
    for (const { id } of served) {
      if (news === 'cancelled') await stopTask(database.sql, id, CANCELLED);
      if (news === 'closed') await endTerminated(database, id, TERMINATED, workflowId);
    }
  }
}

/** A call, and the send that its worker wants to make. */
export interface Outgoing {
  dispatch: Job;
  wish: Sending | Resending;
}

/** The claim is read again once the witness has it, because nothing would reveal a failover between the two in time. */
async function deliver(
  { dispatch: job, wish }: Outgoing,
  attempt: Send,
  sinceClaim: () => number,
  confirm: (attempt: Send) => Promise<Map<Send, Fate>>,
): Promise<Ended> {
  const unheard = await job.services.host.witness(attempt).then(() => undefined, messageOf);
  if (unheard) return { job, attempt, withheld: `Temporal could not witness it: ${excerpt(unheard)}` };
  const unconfirmed = await confirm(attempt).then((fates) => {
    const fate = fates.get(attempt);
    return fate !== 'latest' && `it was ${fate}.`;
  }, messageOf);
  if (unconfirmed) return { job, attempt, withheld: `the database did not confirm its claim: ${excerpt(unconfirmed)}` };
  const leftMs = job.tool.timeoutMs - sinceClaim();
  if (leftMs <= 0) return { job, attempt, withheld: 'the worker stalled past the deadline.' };
  const { preview } = wish.to === 'send' ? wish.facts : wish.effect;
  return { job, attempt, invoked: await invoke(job, job.tool.handlers.run, preview, leftMs) };
}

/**
 * Claims attempts in one transaction, leaves them with the witness together, and runs their handlers at once.
 * Each end is recorded without waiting for a slow one. Returns the tasks whose calls it claimed.
 */
export async function claimAndSend(
  services: Services,
  group: Outgoing[],
  onAllSucceeded?: () => void,
): Promise<string[]> {
  const { database, host } = services;
  const tasks = group.map(({ dispatch }) => dispatch.task);
  const [marks] = await Promise.all([host.witnessed('latest'), catchUp(services, tasks)]);
  const claimed = await unlessBehind(services, marks, async (sql) => {
    const keys = (await passGate(sql, services, group)).map(({ key }) => key);
    // The wait for the gate's locks is not the handler's time. The stopwatch starts before the database reads the
    // claim's age, so this worker's deadline is never later than the ledger's.
    return { sinceRead: stopwatch(), sends: keys.length > 0 ? await sendsOf(sql, keys) : [] };
  });
  if (claimed === 'behind') return [];

  const confirm = batched((sends: Send[]) => fatesOf(database.sql, sends));
  const deliveries = claimed.sends.map(({ ageMs, ...send }) => {
    const outgoing = only(group.filter(({ dispatch }) => dispatch.call.key === send.key));
    return deliver(outgoing, send, () => ageMs + claimed.sinceRead(), confirm);
  });
  const allEnded = Promise.all(deliveries).then((ends) => {
    if (ends.every((ended) => 'invoked' in ended && isSuccess(outcomeOf(ended.invoked)))) onAllSucceeded?.();
  });
  const recordEnd = batched(recordEnds);
  let lingering: Promise<void> | undefined;
  const sending = deliveries.map(async (delivery) => {
    const ended = await delivery;
    lingering ??= within(LINGER_MS, () => allEnded).catch(() => {
      lingering = undefined;
    });
    await lingering;
    await recordEnd(ended);
    if ('invoked' in ended) await keepReceipts(ended.job, ended.invoked);
    if ('invoked' in ended && 'error' in ended.invoked)
      void ended.invoked.late?.then((value) => recordLateSuccess(ended.job, ended.attempt, value));
  });
  await Promise.all([allEnded, ...sending]);
  return claimed.sends.map(({ taskId }) => taskId);
}
