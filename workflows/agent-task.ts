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
import { limits } from '../protocol/limits.js';
import {
  type Admitted,
  CANCEL_SIGNAL,
  CANCELLER_SIGNAL,
  type CallRef,
  type CallReport,
  type Position,
  type TaskInput,
} from '../protocol/messages.js';
import { CANCELLED, NO_USAGE, type TaskStatus } from '../protocol/task.js';
import { excerpt } from '../protocol/text.js';
import { admit, isFormat2 } from './activities.js';
import { converse, STOPPED_BY_ROWS } from './conversation.js';
import { endMemoOf } from './memo.js';
import { Run } from './run.js';

type Entry = Omit<Admitted, 'status'> & { result?: TaskStatus };

export async function agentTask(input: TaskInput = {}): Promise<TaskStatus> {
  const resumed = 'handover' in input ? input : undefined;
  const run = new Run(workflowInfo().workflowId, resumed?.handover);
  const position = resumed?.position ?? { step: 1, retrieve: true };

  // A cancellation interrupts no activity. It becomes a row, which lets started sends end and stops new ones.
  let by: string | undefined;
  const cancel = (): void => {
    run.stop ??= { ...CANCELLED, by };
  };
  setHandler(defineSignal<[unknown]>(CANCELLER_SIGNAL), (name) => {
    by = excerpt(String(name), limits.labelBytes);
  });
  setHandler(defineSignal(CANCEL_SIGNAL), cancel);
  CancellationScope.current().cancelRequested.catch(cancel);

  const work = async (): Promise<TaskStatus> => {
    const entry: Entry = 'handover' in input ? {} : await enter(run, input.envelope);
    if (entry.allToolsFit && isFormat2()) position.retrieve = false;
    return entry.result ?? (await proceed(run, position, entry.call)) ?? windDown(run);
  };
  const result = await CancellationScope.nonCancellable(() => run.host(work, (handover) => ({ position, handover })));

  run.display.end(result);
  if (result.status === 'completed') return result;
  upsertMemo({ ...endMemoOf(result) });
  if (!result.error) throw new CancelledFailure(CANCELLED.message);
  throw ApplicationFailure.nonRetryable(result.error.message, result.error.code);
}

/** `result` is the task's end, if it is refused or has ended under an earlier workflow. */
async function enter({ taskId, display }: Run, envelope?: string): Promise<Entry> {
  const asked = { taskId, envelope, startedAt: workflowInfo().startTime.getTime() };
  const admission = await admit(asked);
  if (admission.status === 'refused') {
    return { result: { taskId, status: 'failed', error: admission.error, effects: [], usage: NO_USAGE } };
  }
  display.admitted = true;
  return admission;
}

const endOf = (report: CallReport): TaskStatus | undefined => ('ended' in report ? report.ended : undefined);

/** Gives up on the loop the moment that the task must stop, whatever the loop is waiting for. */
async function proceed(run: Run, position: Position, call?: CallRef): Promise<TaskStatus | undefined> {
  // A direct call needs no loop, though the loop would see it through as well.
  const work = async (): Promise<TaskStatus | undefined> =>
    (call && endOf(await run.finishCall(call))) || converse(run, position);
  try {
    return (await Promise.race([work(), condition(() => run.stop !== undefined)])) ?? undefined;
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
    await Promise.race((end.calls ?? []).map((call) => run.finishCall(call)));
  }
}
