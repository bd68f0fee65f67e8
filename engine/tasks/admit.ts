import { isOnCalendar, isRepeatedTime } from '../../auth/calendar.js';
import type { Grant } from '../../auth/identity.js';
import { formatDuration } from '../../protocol/duration.js';
import { tenantOf } from '../../protocol/ids.js';
import { limits } from '../../protocol/limits.js';
import { CATCH_UP_MS, firingOf } from '../../protocol/schedule.js';
import { FORGOTTEN, NO_USAGE, type TaskError } from '../../protocol/task.js';
import { excerpt } from '../../protocol/text.js';
import { fingerprintOf, oneCallOf, reusedId, type Work } from '../../protocol/work.js';
import type { Sql } from '../../store/database.js';
import { publishForTenant, publishUnadmitted } from '../../store/events.js';
import { attachFiles } from '../../store/files.js';
import { findSchedules, type Schedule } from '../../store/schedules.js';
import { effectsOfTask, statusOf } from '../../store/status.js';
import { addRefusal, findSubmission, refuseSubmission, removeSubmission } from '../../store/submissions.js';
import { addTask, findTask, stopTask, type Task } from '../../store/tasks.js';
import { callsOfStep } from '../../store/transcript.js';
import type { Admitted, Ended } from '../reports.js';
import { type LoopServices, refTo } from '../services.js';
import { allFit } from '../turns/offer.js';
import { asRefused, checkScopes, checkTaskId, openEnvelope, parseInput, refusal, revoked } from './caller.js';
import { planWork, recordOneCalls } from './one-call.js';

type Admission = Admitted | Ended;
type Firing = { scheduleId: string; scheduledAt: Date };

/** How far Temporal's clock may run ahead of the database's. */
const CLOCK_TOLERANCE_MS = 30_000;

function objectionTo(schedule: Schedule, time: Date): string | undefined {
  const lateMs = schedule.now.getTime() - time.getTime();
  if (schedule.state === 'revoked') return `the grant of ${schedule.subject} was revoked. Create it again`;
  if (schedule.state === 'paused') return 'it is paused. Run `countersign schedule resume`';
  if (!isOnCalendar(schedule, time)) return 'that is not on its calendar. Use `countersign schedule trigger`';
  if (lateMs < -CLOCK_TOLERANCE_MS) return 'that is in the future';
  if (time < schedule.activeAt) return 'that is before it was created or last resumed';
  return lateMs > CATCH_UP_MS ? `that is more than ${formatDuration(CATCH_UP_MS)} ago` : undefined;
}

async function scheduleOf(sql: Sql, { scheduleId }: { scheduleId: string }): Promise<Schedule | undefined> {
  return (await findSchedules(sql, scheduleId)).find(({ id }) => id === scheduleId);
}

/** Anyone with access to Temporal can start a firing. All that they choose is its ID, so that is checked in full. */
async function checkFiring(
  { database }: LoopServices,
  firing: Firing,
): Promise<{ schedule: Schedule; scheduledAt: Date }> {
  const schedule = await scheduleOf(database.sql, firing);
  if (!schedule)
    throw refusal('The task has neither a token nor a schedule. Start tasks through the client or `countersign run`.');
  const { scheduledAt } = firing;
  const objection = objectionTo(schedule, scheduledAt);
  if (objection) throw refusal(`The schedule ${schedule.id} cannot fire at ${scheduledAt.toJSON()}: ${objection}.`);
  return { schedule, scheduledAt };
}

interface Verified {
  grant: Grant;
  work: Work;
  scheduledAt: Date | null;
  /** The envelope that the task came in. A firing has none. */
  sealed?: string;
}

const needsRetrieval = ({ agents }: LoopServices, { agent, scopes }: Pick<Task, 'agent' | 'scopes'>): boolean =>
  !oneCallOf(agent) && !allFit(agents.get(agent), scopes);

/** Where a new run of its workflow takes a task up. The last turn is read again, which repeats nothing. */
async function resume(services: LoopServices, task: Task): Promise<Admission> {
  const { sql } = services.database;
  if (task.state !== 'running') return { status: 'ended', result: await statusOf(sql, task) };
  const calls = oneCallOf(task.agent) ? await callsOfStep(sql, task.id, 1) : [];
  return {
    status: 'admitted',
    step: Math.max(task.steps, 1),
    retrieve: task.steps === 0 && needsRetrieval(services, task),
    calls: calls.filter(({ status }) => status !== 'edited').map((call) => refTo(services, call)),
    effects: await effectsOfTask(sql, task.id, limits.effectsListed),
  };
}

const turnedAway = (taskId: string, error: TaskError): Ended => ({
  status: 'ended',
  result: { taskId, status: 'failed', error, effects: [], usage: NO_USAGE },
});

async function store(services: LoopServices, id: string, verified: Verified): Promise<Admission> {
  const { database } = services;
  const { grant, work, scheduledAt, sealed } = verified;
  const { agent, goal, batch = null } = work;
  const call = await planWork(services, id, grant, work);
  const input = call ? null : await parseInput(services, work);
  const fingerprint = fingerprintOf(work);
  const stored = await database.transaction(async (sql) => {
    const [submission, added] = await Promise.all([
      removeSubmission(sql, id),
      addTask(sql, { ...grant, id, agent, goal, input, fingerprint, batch, scheduledAt }),
    ]);
    // The caller has been told meanwhile that it was not started, and may have sent it again under another ID.
    if (added === 'inserted' && sealed && submission?.envelope !== sealed)
      throw refusal('The submission was withdrawn.');
    if (added === 'revoked') throw revoked(grant.subject);
    if (added === 'inserted') await attachFiles(sql, { id, tenant: grant.tenant }, work.files);
    if (added === 'inserted' && call) await recordOneCalls(sql, [{ taskId: id, call }]);
    if (submission?.stop) await stopTask(sql, id, submission.stop);
    return added;
  });
  if (stored === 'inserted') {
    const retrieve = needsRetrieval(services, { ...grant, agent });
    return { status: 'admitted', step: 1, retrieve, calls: call ? [refTo(services, call)] : [], effects: [] };
  }
  const first = await findTask(database.sql, id);
  if (first?.fingerprint !== fingerprint) throw reusedId(id);
  return resume(services, first);
}

async function admitCaller(services: LoopServices, taskId: string, sealed: string, asOf: Date): Promise<Admission> {
  const envelope = await openEnvelope(services, taskId, sealed);
  const grant = await services.verifyToken(envelope.token, asOf);
  checkTaskId(taskId, grant, envelope.triggered);
  checkScopes(services, taskId, envelope.agent, grant);
  return store(services, taskId, { grant, sealed, work: envelope, scheduledAt: envelope.triggered ? asOf : null });
}

async function admitFiring(services: LoopServices, taskId: string, firing: Firing): Promise<Admission> {
  const { schedule, scheduledAt } = await checkFiring(services, firing);
  return store(services, taskId, { grant: schedule, work: { ...schedule.work, batch: schedule.name }, scheduledAt });
}

/** No caller waits to hear of a firing, so people are told. */
async function reportRefusal(
  { database, log }: LoopServices,
  taskId: string,
  firing: Firing,
  error: TaskError,
): Promise<void> {
  const { message: reason } = error;
  const schedule = await scheduleOf(database.sql, firing);
  // The clocks went back, so this firing's work ran an hour before. An alarm would invite someone to run it again.
  if (schedule && isRepeatedTime(schedule, firing.scheduledAt)) return;
  log.error({ taskId, cause: reason }, "A schedule's firing was refused.");
  const tenant = schedule?.tenant ?? excerpt(tenantOf(taskId));
  await addRefusal(
    database.sql,
    {
      id: taskId,
      tenant,
      ...(schedule && { subject: schedule.subject, agent: schedule.work.agent, batch: schedule.name }),
    },
    error,
  );
  await publishForTenant(database.sql, tenant, {
    type: 'schedule.refused',
    schedule: excerpt(firing.scheduleId),
    scheduledAt: firing.scheduledAt.toISOString(),
    reason,
  });
}

/** Verifies the caller as of the task's submission, and stores the grant. A refusal leaves the ID free. */
export const admit =
  (services: LoopServices) =>
  async ({ taskId }: { taskId: string }): Promise<Admission> => {
    const { sql } = services.database;
    const submission = await findSubmission(sql, taskId);
    if (submission?.envelope) {
      const admission = await admitCaller(services, taskId, submission.envelope, submission.createdAt).catch(asRefused);
      if (admission.status !== 'refused') return admission;
      await refuseSubmission(sql, submission, admission.error);
      return turnedAway(taskId, admission.error);
    }

    const task = await findTask(sql, taskId);
    const firing = firingOf(taskId);
    if (task && (!firing || task.scheduledAt || task.state === 'running')) return resume(services, task);
    if (!firing) {
      if (!submission) await publishUnadmitted(sql, [taskId], FORGOTTEN);
      return turnedAway(taskId, submission?.error ?? FORGOTTEN);
    }
    const admission = task
      ? asRefused(refusal(`A task of ${task.subject} has its ID. Use \`countersign schedule trigger\`.`))
      : await admitFiring(services, taskId, firing).catch(asRefused);
    if (admission.status !== 'refused') return admission;
    await reportRefusal(services, taskId, firing, admission.error);
    return turnedAway(taskId, admission.error);
  };
