import { MODEL_NODE, RETRIEVE_NODE, stepKey } from '../protocol/ids.js';
import type { CallRef, Position } from '../protocol/messages.js';
import type { Stop, TaskStatus } from '../protocol/task.js';
import { type Route, route } from './router.js';
import type { Run } from './run.js';

/** A placeholder: when an activity reports a stop, the rows hold the real reason, and theirs stands. */
export const STOPPED_BY_ROWS: Stop = { code: 'internal', message: 'An activity reported a stop with no reason.' };

/** The agent's loop. It moves `position` as it goes, and returns nothing if the task has to stop. */
export async function converse(run: Run, position: Position): Promise<TaskStatus | undefined> {
  const { taskId } = run;
  while (!run.stop) {
    const { step } = position;
    const idOf = (node: string): string => `${node}:${stepKey(taskId, node, step)}`;

    if (position.retrieve) {
      const summary = step === 1 ? 'find tools for the goal' : 'find other tools';
      await run.execute('retrieve', { taskId, step }, { activityId: idOf(RETRIEVE_NODE), summary });
    }

    const turn = await run.outwait(MODEL_NODE, `ask the model, step ${step}`, (summary) =>
      run.execute('callModel', { taskId, step }, { activityId: idOf(MODEL_NODE), summary }),
    );
    if (turn.status === 'ended') return turn.result;
    if (turn.status === 'stopped') return undefined;
    if (turn.status !== 'proposed') {
      await finishAll(run, turn.calls ?? []);
      continue;
    }

    run.display.usage = turn.usage;
    for (const effect of turn.refused ?? []) run.display.noteEffect(effect);
    const routes = await finishAll(run, turn.calls);
    position.step = step + 1;
    position.retrieve = turn.retrieve ?? routes.includes('retrieve');
  }
  return undefined;
}

function finishAll(run: Run, calls: CallRef[]): Promise<Route[]> {
  return Promise.all(
    calls.map(async (call) => {
      const next = route((await run.finishCall(call)).status);
      if (next === 'stop') run.stop ??= STOPPED_BY_ROWS;
      return next;
    }),
  );
}
