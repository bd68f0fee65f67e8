// Undoing a task's effects, newest first. Each undo is a task of one call, so it passes the gate like any other.
import { CountersignError, messageOf } from '../../protocol/errors.js';
import type { Someone } from '../../protocol/identity.js';
import { taskIdOf } from '../../protocol/ids.js';
import type { Json } from '../../protocol/json.js';
import { limits } from '../../protocol/limits.js';
import { CANCELLED, isInDoubt, type Stop } from '../../protocol/task.js';
import { excerpt } from '../../protocol/text.js';
import { fingerprintOf } from '../../protocol/work.js';
import { lockKeysOf } from '../../store/business-keys.js';
import { loadCallRows } from '../../store/call-rows.js';
import type { NewCall } from '../../store/calls.js';
import type { Database, Sql } from '../../store/database.js';
import { interrupt } from '../../store/ending.js';
import { nudge } from '../../store/nudges.js';
import { effectsOfTask } from '../../store/status.js';
import { addTask, findTask, type Locked, type NewTask, stopTask, type Undoing, withTask } from '../../store/tasks.js';
import {
  appliedEffects,
  effectsOfChildren,
  endUndo,
  findUndo,
  insertUndo,
  noteStep,
  readyUndos,
  type Undo,
  type Undoable,
} from '../../store/undos.js';
import { invokeAfter } from '../calls/invoke.js';
import type { Services } from '../services.js';
import { refusal } from '../tasks/caller.js';
import { planOneCall, recordOneCalls } from '../tasks/one-call.js';

type Step = { task: NewTask & Undoing; call: NewCall; effect: Undoable };
type Plan = { next: 'step'; step: Step } | { next: 'end'; problem?: string } | { next: 'wait' };

const UNDOS_PER_ROUND = 20;

/** Asks for an undo, and stops the task if it still runs. Workers do the rest, once nothing of the task is in doubt. */
export async function requestUndo(database: Database, taskId: string, reason: string, asker: Someone): Promise<Undo> {
  if (!reason.trim() || reason.length > limits.reasonChars)
    throw new CountersignError('invalid_input', `An undo needs a reason, of at most ${limits.reasonChars} characters.`);
  return withTask(database, taskId, async (locked) => {
    const { sql, task } = locked;
    if (task.undoes) throw new CountersignError('refused', 'That task is an undo. Make the payment again instead.');
    const sent = (await effectsOfTask(sql, taskId, null)).some(
      ({ status }) => status === 'applied' || isInDoubt(status),
    );
    if (!sent && (await effectsOfChildren(sql, taskId)).length === 0)
      throw new CountersignError('refused', `${taskId} has no applied effect, so there is nothing to undo.`);
    const undo = await insertUndo(sql, taskId, reason, asker);
    if (!undo) throw new CountersignError('conflict', `${taskId} is being undone already.`);
    if (task.state === 'running') await interrupt(locked, { ...CANCELLED, by: asker.subject });
    return undo;
  });
}

/**
 * Stops a task for a failure that the engine finds or that someone has signed, and starts its `onFailure` undo. No
 * other stop leads to an undo, so that access to Temporal moves no money.
 */
export async function failTask({ sql, task }: Locked, { agents }: Services, stop: Stop): Promise<void> {
  await stopTask(sql, task.id, stop);
  if (!task.stop && agents.get(task.agent)?.onFailure) await insertUndo(sql, task.id, stop.message);
}

/**
 * An undo stops if its latest step has ended and that step's effect is still applied. Says why, or gives undefined if
 * the undo may go on.
 */
async function whyStopped(sql: Sql, { stepId }: Undo, applied: Undoable[]): Promise<string | undefined> {
  const step = stepId === null ? undefined : await findTask(sql, stepId);
  const effect = applied.find(({ key }) => key === step?.undoes);
  if (!step || !effect) return undefined;
  const why = step.error?.message ?? step.stop?.message ?? 'It came back, or only repeated an earlier call.';
  return `${step.id} did not undo ${effect.label}. ${why}`;
}

/** A step's ID comes from the clock. A count of rows would go back in a restore, to an ID that Temporal has seen. */
const stepIdOf = (tenant: string, key: string, now: Date): string =>
  taskIdOf(tenant, `undo-${key.slice(0, 12)}-${now.getTime()}`);

/** Plans the step that undoes one effect, if its tool has an `undo`. A refusal is thrown, in words for a person. */
async function planStep(services: Services, undo: Undo, effect: Undoable): Promise<Step | undefined> {
  const { catalog, database } = services;
  const tool = catalog.get(effect.tool);
  const reversal = tool?.handlers.undo;
  const reverser = reversal && catalog.get(reversal.tool);
  if (!tool || !reversal || !reverser) return undefined;
  if (effect.undos.some((state) => state !== 'not_applied' && state !== 'released'))
    throw refusal('An earlier undo of it may still stand.');
  const rows = await loadCallRows(database.sql, undo.taskId, effect.key);
  if (rows.effect?.stub) throw refusal('The database lost its record, which is what its undo would be made from.');
  const invoked = await invokeAfter({ ...rows, services, tool, dispatchedAt: rows.now }, reversal.args);
  if ('error' in invoked) throw refusal(`Its \`undo.args\` failed: ${invoked.error}`);

  const id = stepIdOf(rows.task.tenant, effect.key, rows.now);
  const call = await planOneCall(id, rows.task, reverser, invoked.value as Json);
  const why = [
    tool.fingerprint !== rows.call.definition && `The tool ${tool.name} has changed since, so check these arguments.`,
    effect.undos.includes('released') && 'An earlier undo of this effect came back.',
  ];
  const asker = undo.askedBy ? `${undo.askedBy} asked for that` : 'That task failed';
  const work = {
    agent: `undo:${reverser.name}`,
    goal: `It undoes ${effect.label} of ${undo.taskId}. ${asker}: ${excerpt(undo.reason, 500)}`,
  };
  const undoing = {
    undoes: effect.key,
    askedBy: undo.askedBy,
    askerVerified: undo.askerVerified,
    mustSign: why.filter(Boolean).join(' ') || null,
  };
  // The step has the grant and input of the task that it undoes, but belongs to neither its batch nor its run.
  const { tenant, subject, scopes, grantedAt, input, scheduledAt } = rows.task;
  const inherited = { tenant, subject, scopes, grantedAt, input, scheduledAt };
  return {
    task: { ...inherited, ...work, ...undoing, id, fingerprint: fingerprintOf(work), batch: null },
    call,
    effect,
  };
}

const isLeftAlone = ({ askedBy }: Undo, effect: Undoable): boolean => askedBy === null && effect.replayedElsewhere;

async function plan(services: Services, undo: Undo & { now: Date }): Promise<Plan> {
  const { database, catalog, stalledAfterMs } = services;
  const applied = await appliedEffects(database.sql, undo.taskId);
  const problem = await whyStopped(database.sql, undo, applied);
  if (problem) return { next: 'end', problem };
  for (const effect of applied.filter((each) => !isLeftAlone(undo, each))) {
    const stop = (why: string): Plan => ({ next: 'end', problem: `${effect.label} cannot be undone. ${why}` });
    if (!catalog.has(effect.tool)) {
      const patient = undo.now.getTime() - undo.progressAt.getTime() < stalledAfterMs;
      return patient ? { next: 'wait' } : stop('No worker has its tool.');
    }
    try {
      const step = await planStep(services, undo, effect);
      if (step) return { next: 'step', step };
    } catch (error) {
      if (error instanceof CountersignError && error.code === 'refused') return stop(messageOf(error));
      throw error;
    }
  }
  return { next: 'end' };
}

async function takeStep(locked: Locked, undo: Undo, { task, call, effect }: Step): Promise<void> {
  const { sql } = locked;
  // A replay that began before the undo did has finished once its key's lock is free.
  await lockKeysOf(sql, [effect.key]);
  const current = (await appliedEffects(sql, undo.taskId)).find(({ key }) => key === effect.key);
  if (!current || isLeftAlone(undo, current)) return;
  const added = await addTask(sql, task);
  if (added === 'revoked')
    return endUndo(sql, undo, `An undo runs under the grant of ${task.subject}, which was revoked.`);
  if (added === 'exists') return;
  await recordOneCalls(sql, [{ taskId: task.id, call }]);
  await noteStep(sql, undo, task.id);
  await nudge(sql, task.id, 'start');
}

/** Takes each undo that waits for nothing one step on. Any number of workers may do so at once. */
export async function advanceUndos(services: Services): Promise<void> {
  const { database } = services;
  for (const undo of await readyUndos(database.sql, UNDOS_PER_ROUND)) {
    const planned = await plan(services, undo);
    if (planned.next === 'wait') continue;
    await withTask(database, undo.taskId, async (locked) => {
      const { stepId, endedAt } = await findUndo(locked.sql, undo.id);
      if (endedAt || stepId !== undo.stepId) return;
      // A failover may have set the latest step running again.
      if (stepId && (await findTask(locked.sql, stepId))?.state === 'running') return;
      await (planned.next === 'end'
        ? endUndo(locked.sql, undo, planned.problem)
        : takeStep(locked, undo, planned.step));
    });
  }
}
