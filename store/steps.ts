import type { Json } from '../protocol/json.js';
import type { Call } from './calls.js';
import type { Sql } from './database.js';

export interface StepCall extends Pick<Call, 'key' | 'tool' | 'proposed' | 'args' | 'status'> {
  /** As the model read it. */
  result: Json;
}

export interface Step {
  step: number;
  at: Date;
  offered: string[];
  content: Json;
  /** What the model was told after this step's results. */
  note: string | null;
  calls: StepCall[];
}

/** Every turn of a task, those that the model no longer sees included. */
export async function stepsOfTask(sql: Sql, taskId: string): Promise<Step[]> {
  const rows = await sql<Omit<Step, 'calls'> & { calls: (Omit<StepCall, 'result'> & Pick<Call, 'shown'>)[] | null }>`
    select step, created_at as at, offered, content, note,
      (select json_agg(call) from (
        select key, tool, proposed, args, status, shown from calls
        where task_id = turns.task_id and step = turns.step order by position
      ) as call) as calls
    from turns where task_id = ${taskId} order by step`;
  return rows.map((row) => ({
    ...row,
    calls: (row.calls ?? []).map(({ shown, ...call }) => ({ ...call, result: shown ? JSON.parse(shown) : null })),
  }));
}
