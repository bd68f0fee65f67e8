import { z } from 'zod';
import { CountersignError } from '../../protocol/errors.js';
import type { Sql } from '../../store/database.js';
import { hasStarted } from '../../store/nudges.js';
import { appliedEffects, findUndo } from '../../store/undos.js';
import { mayRead } from '../caller.js';
import { operation, reason } from '../operation.js';
import { findFor } from '../status.js';
import { pollFor } from '../watcher.js';
import { aboutTask } from './tasks.js';

const UNDO_BEGINS_WITHIN_MS = 8000;
const CHILDREN_LEFT =
  "Its children's effects are left. Undo each child by itself: `countersign list --parent` has them.";

async function undoOnceBegun(
  sql: Sql,
  id: string,
  isParent = false,
): Promise<{ begun: boolean; stepId: string | null; problem: string | null }> {
  const { stepId, endedAt, problem } = await findUndo(sql, id);
  if (stepId) return { begun: await hasStarted(sql, stepId), stepId, problem: null };
  return {
    begun: endedAt !== null,
    stepId,
    problem: endedAt && (problem ?? (isParent ? CHILDREN_LEFT : 'None of its applied effects has a tool with `undo`.')),
  };
}

export const UNDO_OPERATIONS = {
  undoTask: operation({
    summary: "Reverse a task's effects, newest first. A task that still runs is cancelled",
    route: 'POST /v1/tasks/{id}/undo',
    stops: true,
    inQuery: ['tenant'],
    who: 'operators',
    once: true,
    input: z.strictObject({ ...aboutTask, reason }),
    output: z.object({
      taskId: z.string(),
      askedBy: z.string(),
      verified: z.boolean(),
      effects: z
        .array(z.object({ key: z.string(), label: z.string() }))
        .describe('Those that are applied, if the token may read them.'),
      undoTaskId: z.string().nullable().describe('The task of its first step, once that has begun.'),
      problem: z.string().nullable().describe('Why nothing was undone.'),
    }),
    find: findFor,
    async run({ database }, caller, input, { id, owner, admitted, task }) {
      if (!admitted) throw new CountersignError('refused', `${id} has not begun, so there is nothing to undo.`);
      const applied = await appliedEffects(database.sql, id);
      const { requestUndo } = await import('../../engine/settlement/undo.js');
      const undo = await requestUndo(database, id, input.reason, caller);
      const { stepId, problem } = await pollFor(
        caller,
        UNDO_BEGINS_WITHIN_MS,
        () => undoOnceBegun(database.sql, undo.id, task?.isParent),
        ({ begun }) => begun,
      );
      const asked = { taskId: id, askedBy: caller.subject, verified: caller.verified };
      if (!mayRead(caller, owner))
        return { ...asked, effects: [], undoTaskId: null, problem: problem && 'It cannot be undone.' };
      return { ...asked, effects: applied.map(({ key, label }) => ({ key, label })), undoTaskId: stepId, problem };
    },
  }),
};
