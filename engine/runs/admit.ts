// Turns one sealed part of a run into tasks. The token is verified once, and each line is admitted or refused by itself.
import { z } from 'zod';
import { type Part, unseal } from '../../auth/envelope.js';
import type { Grant } from '../../auth/identity.js';
import type { TaskError } from '../../protocol/task.js';
import { checkWork, directWork, fingerprintOf, oneCallOf } from '../../protocol/work.js';
import type { NewCall } from '../../store/calls.js';
import type { Sql } from '../../store/database.js';
import { addLines, envelopeOfPart, findRun, type Run, refuseRun, removePart, renewExpired } from '../../store/runs.js';
import { refuseLines, removeQueuedLines } from '../../store/submissions.js';
import { addTasks, lockGrant, type NewTask, stopTask } from '../../store/tasks.js';
import type { LoopServices } from '../services.js';
import { asRefused, checkTaskId, refusal, revoked } from '../tasks/caller.js';
import { planWork, recordOneCalls } from '../tasks/one-call.js';

const partShape: z.ZodType<Part> = z.object({
  run: z.string(),
  token: z.string(),
  lines: z.array(z.object({ number: z.int(), taskId: z.string(), agent: z.string(), input: z.unknown() })),
});

interface Planned {
  number: number;
  task: NewTask & { run: string };
  call: NewCall;
}

async function planLine(services: LoopServices, run: Run, grant: Grant, line: Part['lines'][number]): Promise<Planned> {
  const { number, taskId: id, agent, input } = line;
  checkTaskId(id, grant);
  const work = directWork({ tool: oneCallOf(agent)?.tool ?? '', args: input, batch: run.batch });
  checkWork(work);
  const call = (await planWork(services, id, grant, work)) as NewCall;
  const labels = { batch: run.batch, run: run.id, scheduledAt: null };
  return { number, call, task: { ...grant, ...work, ...labels, id, input: null, fingerprint: fingerprintOf(work) } };
}

/** A line that is not queued is a task already, which its caller asks to have taken up again. */
async function store(sql: Sql, run: Run, planned: Planned[]): Promise<number> {
  const ids = planned.map(({ task }) => task.id);
  const queued = new Map((await removeQueuedLines(sql, run.id, ids)).map(({ id, stop }) => [id, stop]));
  const known = planned.filter(({ task }) => !queued.has(task.id));
  const fresh = planned.filter(({ task }) => queued.has(task.id));
  const stored = await addTasks(
    sql,
    fresh.map(({ task }) => task),
  );
  const added = fresh.filter((_, index) => stored[index] === 'inserted');
  const renewals = known.map(({ task }) => task);
  const renewed = renewals.length > 0 ? await renewExpired(sql, run.id, renewals) : [];
  const keys = new Map([
    ...added.map(({ task, call }) => [task.id, call.key] as const),
    ...renewed.map(({ taskId, key }) => [taskId, key] as const),
  ]);
  const lines = planned.flatMap(({ number, task, call }) => {
    const key = keys.get(task.id);
    return key ? { taskId: task.id, number, tool: call.tool, key } : [];
  });
  const calls = added.map(({ task, call }) => ({ taskId: task.id, call }));
  await Promise.all([recordOneCalls(sql, calls), addLines(sql, run.id, lines)]);
  for (const [id, stop] of queued) if (stop) await stopTask(sql, id, stop);
  return lines.length;
}

async function admitPart(services: LoopServices, run: Run, number: number, sealed: string): Promise<number> {
  const part = partShape.safeParse(await unseal(sealed, services.deploymentKeys)).data;
  if (part?.run !== run.id) throw refusal('The calls were sealed for another run.');
  const grant = await services.verifyToken(part.token, run.createdAt);
  const planned: Planned[] = [];
  const refused: { id: string; error: TaskError }[] = [];
  for (const line of part.lines) {
    const result = await planLine(services, run, grant, line).catch(asRefused);
    if ('error' in result) refused.push({ id: line.taskId, error: result.error });
    else planned.push(result);
  }
  return services.database.transaction(async (sql) => {
    if (!(await removePart(sql, run.id, number))) return 0;
    if ((await lockGrant(sql, grant)) === 'revoked') throw revoked(grant.subject);
    if (refused.length > 0) await refuseLines(sql, run.id, refused);
    return store(sql, run, planned);
  });
}

/** A token that is refused for one part is refused for all. */
export const admitLines =
  (services: LoopServices) =>
  async ({ run: id, part }: { run: string; part: number }): Promise<{ admitted: number }> => {
    const { database } = services;
    const [run, sealed] = await Promise.all([findRun(database.sql, id), envelopeOfPart(database.sql, id, part)]);
    if (!run || !sealed) return { admitted: 0 };
    const admitted = await admitPart(services, run, part, sealed).catch(asRefused);
    if (typeof admitted === 'number') return { admitted };
    await database.transaction((sql) => refuseRun(sql, run, admitted.error));
    return { admitted: 0 };
  };
