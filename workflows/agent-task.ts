import {
  ActivityFailure,
  ApplicationFailure,
  CancellationScope,
  CancelledFailure,
  condition,
  workflowInfo,
} from '@temporalio/workflow';
import { messageOf } from '../protocol/errors.js';
import { MODEL_NODE, RETRIEVE_NODE, stepKey } from '../protocol/ids.js';
import { type Ending, FORMAT, type Report } from '../protocol/messages.js';
import { CANCELLED, type Stop } from '../protocol/task.js';
import { admit } from './activities.js';
import { Execution } from './execution.js';

/** A placeholder: when an activity reports a stop, the rows hold the real reason, and theirs stands. */
const STOPPED_BY_ROWS: Stop = { code: 'internal', message: 'An activity reported a stop with no reason.' };

/** Takes no input but its ID. Every execution begins from the rows, so a reset or continuing as new repeats nothing. */
export async function agentTask(): Promise<Ending & { effects: string[] }> {
  const execution = new Execution(workflowInfo().workflowId);
  // A cancellation interrupts no activity. It becomes a row, which lets started sends end and stops new ones.
  CancellationScope.current().cancelRequested.catch(() => execution.halt(CANCELLED));

  const work = async (): Promise<Ending> => {
    const admission = execution.display.note(await admit({ taskId: execution.taskId }));
    return admission.ended ?? (await proceed(execution, admission)) ?? windDown(execution);
  };
  const ending = await CancellationScope.nonCancellable(() => execution.host(work, FORMAT));

  execution.display.end(ending);
  // The Temporal UI shows the result first, and `completed` alone would pass for paid.
  if (ending.status === 'completed') return { ...ending, effects: execution.display.effectLines };
  if (!ending.error) throw new CancelledFailure(CANCELLED.message);
  throw ApplicationFailure.nonRetryable(ending.error.message, ending.error.code);
}

type Route = 'model' | 'retrieve' | 'timer' | 'person' | 'stop';

/** What follows a report. An outcome in doubt is a wait, so it goes to a timer or a person, and never to the model. */
function route({ status, wait }: Report): Route {
  if (wait) return wait.requestId ? 'person' : 'timer';
  if (status === 'stopped') return 'stop';
  return status === 'empty' ? 'retrieve' : 'model';
}

/** The agent's loop, which returns nothing if the task has to stop. */
async function converse(
  execution: Execution,
  { step = 1, retrieve = false, calls = [] }: Report,
): Promise<Ending | undefined> {
  const { taskId } = execution;
  // A task of one call needs no loop, though the loop would see it through as well.
  const ended = calls[0] && (await execution.finishCall(calls[0])).ended;
  if (ended) return ended;

  while (!execution.stop) {
    const idOf = (node: string): string => `${node}:${stepKey(taskId, node, step)}`;
    if (retrieve) {
      const summary = step === 1 ? 'find tools for the goal' : 'find other tools';
      await execution.execute('retrieve', { taskId, step }, { activityId: idOf(RETRIEVE_NODE), summary });
    }

    const turn = await execution.outwait(MODEL_NODE, `ask the model, step ${step}`, (summary) =>
      execution.execute('callModel', { taskId, step }, { activityId: idOf(MODEL_NODE), summary }),
    );
    if (turn.ended || route(turn) === 'stop') return turn.ended;

    const routes = await Promise.all(
      (turn.calls ?? []).map(async (call) => {
        const next = route(await execution.finishCall(call));
        if (next === 'stop') execution.halt(STOPPED_BY_ROWS);
        return next;
      }),
    );
    if (turn.status !== 'proposed') continue;
    step++;
    retrieve = turn.retrieve ?? routes.includes('retrieve');
  }
  return undefined;
}

/** Gives up on the loop the moment that the task must stop, whatever the loop is waiting for. */
async function proceed(execution: Execution, admission: Report): Promise<Ending | undefined> {
  try {
    return (
      (await Promise.race([converse(execution, admission), condition(() => execution.stop !== undefined)])) ?? undefined
    );
  } catch (error) {
    if (!(error instanceof ActivityFailure)) throw error;
    execution.halt({ code: 'internal', message: `${error.activityType} failed: ${messageOf(error.cause)}` });
    return undefined;
  }
}

async function windDown(execution: Execution): Promise<Ending> {
  const stop = execution.halt(STOPPED_BY_ROWS);
  for (;;) {
    const report = execution.display.note(
      await execution.execute('finish', { taskId: execution.taskId, stop }, { summary: 'end the task' }),
    );
    if (report.ended) return report.ended;
    execution.stopIsInRows = true;
    execution.recheck();
    if (report.calls) await Promise.race(report.calls.map((call) => execution.finishCall(call)));
  }
}
