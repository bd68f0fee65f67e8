import {
  ActivityFailure,
  ApplicationFailure,
  CancellationScope,
  CancelledFailure,
  condition,
  defineSignal,
  setHandler,
  upsertMemo,
  workflowInfo,
} from '@temporalio/workflow';
import { messageOf } from '../protocol/errors.js';
import { CANCEL_SIGNAL, type Memo, type Position, type TaskInput } from '../protocol/messages.js';
import { CANCELLED, NO_USAGE, type TaskStatus } from '../protocol/task.js';
import { admit } from './activities.js';
import { converse, STOPPED_BY_ROWS } from './conversation.js';
import { Run } from './run.js';

export async function agentTask(input: TaskInput = {}): Promise<TaskStatus> {
  const resumed = 'handover' in input ? input : undefined;
  const run = new Run(workflowInfo().workflowId, resumed?.handover);
  const position = resumed?.position ?? { step: 1, retrieve: true };

  // A cancellation interrupts no activity. It becomes a row, which lets started effects settle and stops new ones.
  const cancel = (): void => {
    run.stop ??= CANCELLED;
  };
  setHandler(defineSignal(CANCEL_SIGNAL), cancel);
  CancellationScope.current().cancelRequested.catch(cancel);

  const work = async (): Promise<TaskStatus> =>
    (!('handover' in input) && (await enter(run, input.envelope))) || (await proceed(run, position)) || windDown(run);
  const result = await CancellationScope.nonCancellable(() => run.host(work, (handover) => ({ position, handover })));

  run.board.end(result);
  if (result.status === 'completed') return result;
  upsertMemo({ result } satisfies Memo);
  if (!result.error) throw new CancelledFailure(CANCELLED.message);
  throw ApplicationFailure.nonRetryable(result.error.message, result.error.code);
}

/** Returns the task's end if it is refused, or has ended under an earlier workflow. */
async function enter({ taskId, board }: Run, envelope?: string): Promise<TaskStatus | undefined> {
  const admission = await admit({ taskId, envelope, startedAt: workflowInfo().startTime.getTime() });
  if (admission.status === 'refused') {
    return { taskId, status: 'failed', error: admission.error, effects: [], usage: NO_USAGE };
  }
  board.admitted = true;
  return admission.status === 'ended' ? admission.result : undefined;
}

/** Gives up on the loop the moment that the task must stop, whatever the loop is waiting for. */
async function proceed(run: Run, position: Position): Promise<TaskStatus | undefined> {
  try {
    return (await Promise.race([converse(run, position), condition(() => run.stop !== undefined)])) ?? undefined;
  } catch (error) {
    if (!(error instanceof ActivityFailure)) throw error;
    run.stop ??= { code: 'internal', message: `${error.activityType} failed: ${messageOf(error.cause)}` };
    return undefined;
  }
}

async function windDown(run: Run): Promise<TaskStatus> {
  run.stop ??= STOPPED_BY_ROWS;
  for (;;) {
    const end = await run.execute('finish', { taskId: run.taskId, stop: run.stop }, { summary: 'end the task' });
    if (end.status === 'ended') return end.result;
    run.recheck();
    await Promise.race((end.calls ?? []).map((call) => run.settle(call)));
  }
}
