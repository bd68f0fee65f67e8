// The calls of a run, as a client and the service both check them.
import { z } from 'zod';
import { CountersignError, messageOf } from './errors.js';
import { groupBy } from './groups.js';
import type * as shapes from './shapes.js';
import type { TaskError } from './task.js';
import { excerpt } from './text.js';
import { fingerprintOf, type Work, workOf } from './work.js';

export type RunReport = z.output<typeof shapes.runReport>;
export type Refusal = RunReport['refused'][number];

export const runCall = z.strictObject({
  tool: z.string(),
  args: z.unknown().optional(),
  id: z.string('a direct call needs one, as text in quotes'),
});

export type CheckedCall = z.output<typeof runCall> & { line: number; work: Work };

export const refusalOf = (line: number, error: unknown): Refusal => ({
  line,
  code: error instanceof CountersignError ? error.code : 'invalid_input',
  message: messageOf(error),
});

function checkCall(given: unknown, line: number, batch: string): CheckedCall {
  const { data, error } = runCall.safeParse(given);
  const [{ path = [], message = '' } = {}] = error?.issues ?? [];
  if (!data) throw new Error(excerpt(path.length > 0 ? `"${path.join('.')}": ${message}.` : `${message}.`));
  if (data.id === '.' || data.id === '..') throw new Error(`No URL could name a task with the ID "${data.id}".`);
  return { ...data, line, work: workOf({ ...data, batch }) };
}

/**
 * Checks a run's calls. Where calls share an ID, the first is kept if all are alike. Otherwise all are refused, since
 * nobody can tell which is meant. `numbers` are the calls' lines in their file, if they come from one.
 */
export function checkCalls(
  calls: unknown[],
  batch: string,
  numbers?: number[],
): { checked: CheckedCall[]; refused: Refusal[] } {
  const refused: Refusal[] = [];
  const wellFormed = calls.flatMap((given, index) => {
    const line = numbers?.[index] ?? index + 1;
    try {
      return checkCall(given, line, batch);
    } catch (error) {
      refused.push(refusalOf(line, error));
      return [];
    }
  });
  const checked = [...groupBy(wellFormed, ({ id }) => id).values()].flatMap((all) => {
    const [first, second] = all as [CheckedCall, CheckedCall?];
    if (!second) return first;
    const alike = new Set(all.map(({ work }) => fingerprintOf(work))).size === 1;
    for (const { id, line } of alike ? all.slice(1) : all) {
      const other = line === first.line ? second.line : first.line;
      const message = `The ID "${id}" is on line ${other} too. Remove one, or give each its own "id".`;
      refused.push({ line, code: 'invalid_input', message });
    }
    return alike ? first : [];
  });
  return { checked, refused };
}

/** Moves the lines that a worker has refused from the report's tasks to its refusals. */
export function withRefusals<Report extends RunReport>(
  report: Report,
  refusals: { taskId: string; error: TaskError }[],
): Report {
  const errors = new Map(refusals.map(({ taskId, error }) => [taskId, error]));
  const late = report.tasks.flatMap(({ line, taskId }) => {
    const error = errors.get(taskId);
    return error ? { line, ...error } : [];
  });
  return {
    ...report,
    tasks: report.tasks.filter(({ taskId }) => !errors.has(taskId)),
    refused: [...report.refused, ...late].sort((a, b) => a.line - b.line),
  };
}
