// What a call gets when another effect holds its business key.
import { backoff } from '../../protocol/duration.js';
import { fieldsThatDiffer } from '../../protocol/hash.js';
import type { CallResult } from '../../protocol/task.js';
import { type Holder, lockBusinessKey } from '../../store/business-keys.js';
import { delayCall, finishCall, replayOf } from '../../store/calls.js';
import { finishAsApplied } from '../../store/settlement.js';
import { type Locked, withTask } from '../../store/tasks.js';
import { type Dispatch, waitedMs } from './invoke.js';

const MAX_BLOCKED_POLL_MS = 60_000;

export async function yieldTo(holder: Holder, { sql }: Locked, dispatch: Dispatch): Promise<void> {
  const { key, tool, args, argsHash } = dispatch.call;
  if (holder.state !== 'applied' || (holder.undoing && dispatch.task.undoes !== holder.key)) {
    const why = holder.state === 'applied' ? 'is being undone' : 'is in doubt';
    const detail = `An effect of ${holder.taskId} holds the same business key, and ${why}.`;
    return delayCall(sql, key, { status: 'blocked', detail }, backoff(waitedMs(dispatch), MAX_BLOCKED_POLL_MS));
  }
  if (holder.tool === tool && holder.argsHash === argsHash) {
    await replayOf(sql, key, holder.key);
    return holder.terms.settlement?.wait ? undefined : finishAsApplied(sql, key, holder.key);
  }
  const otherTool = holder.tool === tool ? [] : [`the tool (it was ${holder.tool})`];
  const differences = [...otherTool, ...fieldsThatDiffer(holder.args, args ?? {})];
  const message = `This was already done, and is not done again. It differed in: ${differences.join(', ')}.`;
  await finishCall(sql, key, { status: 'conflict', message });
}

/** Ends a call that sent nothing. The model never hears "failed" of a key that was paid, or may have been. */
export function refuse(dispatch: Dispatch, result: CallResult, elapsedMs?: number): Promise<void> {
  const { services, task, call } = dispatch;
  // Under the task's lock, so that it cannot cross with another attempt's claim.
  return withTask(services.database, task.id, async (locked) => {
    const { holder } = await lockBusinessKey(locked, result.status === 'rejected' ? null : call.businessKey);
    if (holder && holder.key !== call.key) return yieldTo(holder, locked, dispatch);
    await finishCall(locked.sql, call.key, result, elapsedMs);
  });
}
