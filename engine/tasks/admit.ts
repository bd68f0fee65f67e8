import { isOnCalendar, isRepeatedTime } from '../../auth/calendar.js';
import type { Grant } from '../../auth/identity.js';
import { formatDuration } from '../../protocol/duration.js';
import { belongsTo, reservedId, tenantOf } from '../../protocol/ids.js';
import type { Activities, Admission } from '../../protocol/messages.js';
import { CATCH_UP_MS, firingOf } from '../../protocol/schedule.js';
import { excerpt } from '../../protocol/text.js';
import { fingerprintOf, oneCallOf, reusedId, type Work } from '../../protocol/work.js';
import type { NewCall } from '../../store/calls.js';
import type { Sql } from '../../store/database.js';
import { publishForTenant } from '../../store/events.js';
import { findSchedules, type Schedule } from '../../store/schedules.js';
import { statusOf } from '../../store/status.js';
import { addTask, findTask, type Task } from '../../store/tasks.js';
import { type LoopServices, refTo, toolOf } from '../services.js';
import { allFit } from '../turns/offer.js';
import { asRefused, checkScopes, openEnvelope, parseInput, refusal, revoked } from './caller.js';
import { planOneCall, recordOneCall } from './one-call.js';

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
  taskId: string,
): Promise<{ schedule: Schedule; scheduledAt: Date }> {
  const firing = firingOf(taskId);
  const schedule = firing && (await scheduleOf(database.sql, firing));
  if (!firing || !schedule) {
    throw refusal('The task has neither a token nor a schedule. Start tasks through the client or `countersign run`.');
  }
  const { scheduledAt } = firing;
  const objection = objectionTo(schedule, scheduledAt);
  if (objection) throw refusal(`The schedule ${schedule.id} cannot fire at ${scheduledAt.toJSON()}: ${objection}.`);
  return { schedule, scheduledAt };
}

interface Verified {
  grant: Grant;
  work: Work;
  scheduledAt: Date | null;
}

async function again({ database }: LoopServices, first: Task): Promise<Admission> {
  return first.state === 'running'
    ? { status: 'admitted' }
    : { status: 'ended', result: await statusOf(database.sql, first) };
}

/** A direct call's arguments are no input of its task, since tools trust that an agent's schema has checked that. */
async function planDirect(services: LoopServices, id: string, { grant, work }: Verified): Promise<NewCall | undefined> {
  const asked = oneCallOf(work.agent);
  if (!asked) return undefined;
  const tool = asked.kind === 'call' && toolOf(services, work.agent, asked.tool);
  if (tool) return planOneCall(id, grant, tool, work.input ?? {});
  throw refusal(`There is no tool "${asked.tool}" with \`direct: true\`.`);
}

async function store(services: LoopServices, id: string, verified: Verified): Promise<Admission> {
  const { database } = services;
  const { grant, work, scheduledAt } = verified;
  const { agent, goal, batch = null } = work;
  const call = await planDirect(services, id, verified);
  const [input, fingerprint] = [call ? null : await parseInput(services, work), fingerprintOf(work)];
  const stored = await database.transaction(async (sql) => {
    const added = await addTask(sql, { ...grant, id, agent, goal, input, fingerprint, batch, scheduledAt });
    if (added === 'inserted' && call) await recordOneCall(sql, id, call);
    return added;
  });
  if (stored === 'inserted' && call) return { status: 'admitted', call: refTo(services, call) };
  if (stored === 'inserted')
    return { status: 'admitted', ...(allFit(services.agents.get(agent), grant.scopes) && { allToolsFit: true }) };
  if (stored === 'revoked') throw revoked(grant.subject);
  const first = await findTask(database.sql, id);
  if (first?.fingerprint !== fingerprint) throw reusedId(id);
  return again(services, first);
}

async function admitCaller(services: LoopServices, taskId: string, sealed: string, asOf: Date): Promise<Admission> {
  const envelope = await openEnvelope(services, taskId, sealed);
  const grant = await services.verifyToken(envelope.token, asOf);
  if (!belongsTo(taskId, grant.tenant)) {
    throw refusal(
      `The token is for the tenant ${grant.tenant}, and the task ID is not. Check COUNTERSIGN_TENANT_CLAIM.`,
    );
  }
  const reserved = reservedId(taskId, envelope.triggered);
  // A task that has the ID already stays admitted when it is reset or submitted again.
  if (reserved && !(await findTask(services.database.sql, taskId))) throw reserved;
  checkScopes(services, taskId, envelope.agent, grant);
  return store(services, taskId, { grant, work: envelope, scheduledAt: envelope.triggered ? asOf : null });
}

async function admitFiring(services: LoopServices, taskId: string): Promise<Admission> {
  // A firing that is reset stays admitted, whatever has become of its schedule.
  const first = await findTask(services.database.sql, taskId);
  if (first?.scheduledAt) return again(services, first);
  const { schedule, scheduledAt } = await checkFiring(services, taskId);
  if (first) throw refusal(`A task of ${first.subject} has its ID. Use \`countersign schedule trigger\`.`);
  return store(services, taskId, { grant: schedule, work: { ...schedule.work, batch: schedule.name }, scheduledAt });
}

/** No caller waits to hear of a firing, so people are told. */
async function reportRefusal({ database, log }: LoopServices, taskId: string, reason: string): Promise<void> {
  const firing = firingOf(taskId);
  const schedule = firing && (await scheduleOf(database.sql, firing));
  // Its work ran an hour before, and an alarm would invite someone to run it again.
  if (firing && schedule && isRepeatedTime(schedule, firing.scheduledAt)) return;
  log.error({ taskId, cause: reason }, "A schedule's firing was refused.");
  if (!firing) return;
  await publishForTenant(database.sql, schedule?.tenant ?? excerpt(tenantOf(taskId)), {
    type: 'schedule.refused',
    schedule: excerpt(firing.scheduleId),
    scheduledAt: firing.scheduledAt.toISOString(),
    reason,
  });
}

/** Verifies the caller as of the task's start and stores the grant. A refusal stores nothing, so the ID stays free. */
export const admit =
  (services: LoopServices): Activities['admit'] =>
  async ({ taskId, envelope, startedAt }) => {
    if (envelope) return admitCaller(services, taskId, envelope, new Date(startedAt)).catch(asRefused);
    const admission = await admitFiring(services, taskId).catch(asRefused);
    if (admission.status === 'refused') await reportRefusal(services, taskId, admission.error.message);
    return admission;
  };
