import type { z } from 'zod';
import type { FileRef } from './files.js';
import type { Json } from './json.js';
import { keysOf } from './particulars.js';
import type * as shapes from './shapes.js';
import type { DelayStatus, Hold, ResultStatus, Settlement, TaskState } from './statuses.js';

export type { DelayStatus, Hold, LedgerState, ResultStatus, Settlement, TaskErrorCode, TaskState } from './statuses.js';

export interface CallResult {
  status: ResultStatus;
  data?: Json;
  /** The files that a read returned. The model gets them after the result. */
  files?: FileRef[];
  message?: string;
  /** The result is that of an earlier call with the same business key. Nothing ran. */
  replayed?: true;
  /** An approver changed the arguments, and this is the result of the call with these. */
  edited?: { args: Json };
  /** For a tool with `settlement`, as it stood when the call finished. */
  settlement?: Settlement;
}

/** A mutating call, as the ledger has it. Only `applied` means that this call changed something. */
export type Effect = z.output<typeof shapes.effect>;

/** Why a call or a step waits, unless it is for a person. */
export type Pause = { detail?: string } & (
  | { status: 'held'; hold: Hold; until?: string }
  /** For another call with its business key, or for a decision to be judged. `behind` is the other call's task. */
  | { status: 'blocked'; behind?: string }
  | { status: 'worker' | 'settlement' | 'children' }
  /** A wait on a timer of its own. */
  | { status: Exclude<DelayStatus, 'blocked'> | 'retry'; label?: string }
);

/** Whether a wait ends when something else does. The timer of such a wait only guards against a lost wake-up. */
export const dependsOnOthers = (pause: Pause | null): boolean =>
  pause !== null && ['held', 'blocked', 'worker', 'settlement', 'children'].includes(pause.status);

export type Wait = z.output<typeof shapes.wait>;
export type ChildCounts = z.output<typeof shapes.childCounts>;
export type Usage = z.output<typeof shapes.usage>;

export const NO_USAGE: Usage = { steps: 0, tokens: 0, workingMs: 0 };

export type TaskError = z.output<typeof shapes.taskError>;

/** `completed` does not mean paid: `effects` says what happened. */
export interface TaskStatus<Output = Json> extends Omit<z.output<typeof shapes.taskStatus>, 'output'> {
  output?: Output;
}

/** Why a task must start nothing new. */
export type Stop = (TaskError | { code: 'cancelled'; message: string }) & {
  /** Who cancelled or revoked. */
  by?: string;
};

export const CANCELLED: Stop = { code: 'cancelled', message: 'The task was cancelled.' };
export const TERMINATED: TaskError = { code: 'terminated', message: 'Its workflow was ended from outside.' };

export const FORGOTTEN: TaskError = {
  code: 'forgotten',
  message: 'The database went back in time, and lost the record of what this task did after that.',
};

export function hasEnded({ status }: { status: TaskState }): boolean {
  return status !== 'running' && status !== 'waiting';
}

const isDone = ({ status }: Effect): boolean => status === 'applied' || status === 'replayed';

export const isInDoubt = (status: string | null | undefined): boolean => status === 'in_flight' || status === 'unknown';

/** The calls that have finished unapplied, and whose business keys other calls of the task have not all made good. */
export function notDone(effects: Effect[]): Effect[] {
  const doneKeys = new Set(effects.filter(isDone).flatMap(keysOf));
  return effects.filter((effect) => {
    const { status, businessKey } = effect;
    if (isDone(effect) || isInDoubt(status) || status === 'proposed' || status === 'edited') return false;
    return businessKey === null || keysOf(effect).some((key) => !doneKeys.has(key));
  });
}

/**
 * True only if the task has certainly paid nothing, since that answer invites a new attempt. A restored ledger may have
 * forgotten a payment.
 */
export const paidNothing = (task: Omit<TaskStatus, 'usage'>): boolean =>
  hasEnded(task) &&
  !task.incomplete &&
  !task.children &&
  task.error?.code !== FORGOTTEN.code &&
  !task.effects.some((effect) => isDone(effect) || isInDoubt(effect.status));
