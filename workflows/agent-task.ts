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
import { route } from './router.js';
import { Run } from './run.js';

/** A placeholder: when an activity reports a stop, the rows hold the real reason, and theirs stands. */
const STOPPED_BY_ROWS: Stop = { code: 'internal', message: 'An activity reported a stop with no reason.' };

/** Takes no input but its ID. Every run begins from the rows, so a reset or a new run repeats nothing. */
export async function agentTask(): Promise<Ending & { effects: string[] }> {
  const run = new Run(workflowInfo().workflowId);
  // A cancellation interrupts no activity. It becomes a row, which lets started sends end and stops new ones.
  CancellationScope.current().cancelRequested.catch(() => run.halt(CANCELLED));

  const work = async (): Promise<Ending> => {
    const admission = run.display.note(await admit({ taskId: run.taskId }));
    return admission.ended ?? (await proceed(run, admission)) ?? windDown(run);
  };
  const ending = await CancellationScope.nonCancellable(() => run.host(work, FORMAT));

  run.display.end(ending);
  // The Temporal UI shows the result first, and `completed` alone would pass for paid.
  if (ending.status === 'completed') return { ...ending, effects: run.display.effectLines };
  if (!ending.error) throw new CancelledFailure(CANCELLED.message);
  throw ApplicationFailure.nonRetryable(ending.error.message, ending.error.code);
}

/** The agent's loop, which returns nothing if the task has to stop. */
async function converse(run: Run, { step = 1, retrieve = false, calls = [] }: Report): Promise<Ending | undefined> {
  const { taskId } = run;
  // A task of one call needs no loop, though the loop would see it through as well.
  const ended = calls[0] && (await run.finishCall(calls[0])).ended;
  if (ended) return ended;

  while (!run.stop) {
    const idOf = (node: string): string => `${node}:${stepKey(taskId, node, step)}`;
    if (retrieve) {
      const summary = step === 1 ? 'find tools for the goal' : 'find other tools';
      await run.execute('retrieve', { taskId, step }, { activityId: idOf(RETRIEVE_NODE), summary });
    }

    const turn = await run.outwait(MODEL_NODE, `ask the model, step ${step}`, (summary) =>
      run.execute('callModel', { taskId, step }, { activityId: idOf(MODEL_NODE), summary }),
    );
    if (turn.ended || route(turn) === 'stop') return turn.ended;

    const routes = await Promise.all(
      (turn.calls ?? []).map(async (call) => {
        const next = route(await run.finishCall(call));
        if (next === 'stop') run.halt(STOPPED_BY_ROWS);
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
async function proceed(run: Run, admission: Report): Promise<Ending | undefined> {
  try {
    return (await Promise.race([converse(run, admission), condition(() => run.stop !== undefined)])) ?? undefined;
  } catch (error) {
    if (!(error instanceof ActivityFailure)) throw error;
    run.halt({ code: 'internal', message: `${error.activityType} failed: ${messageOf(error.cause)}` });
    return undefined;
  }
}

async function windDown(run: Run): Promise<Ending> {
  const stop = run.halt(STOPPED_BY_ROWS);
  for (;;) {
    const report = run.display.note(
      await run.execute('finish', { taskId: run.taskId, stop }, { summary: 'end the task' }),
    );
    if (report.ended) return report.ended;
    run.stopIsInRows = true;
    run.recheck();
    if (report.calls) await Promise.race(report.calls.map((call) => run.finishCall(call)));
  }
}
