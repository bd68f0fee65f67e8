import { checkCalendar } from '../../auth/calendar.js';
import { CountersignError } from '../../protocol/errors.js';
import { hashOf } from '../../protocol/hash.js';
import type { Activities, Granted } from '../../protocol/messages.js';
import { scheduleIdOf } from '../../protocol/schedule.js';
import { oneCallOf } from '../../protocol/work.js';
import { insertSchedule, type NewSchedule } from '../../store/schedules.js';
import { addRefusal } from '../../store/submissions.js';
import type { LoopServices } from '../services.js';
import { asRefused, checkScopes, openEnvelope, parseInput, refusal, revoked } from './caller.js';
import { planWork } from './one-call.js';

const termsOf = ({ subject, scopes, work, cron, timeZone }: NewSchedule): string =>
  hashOf([subject, scopes.toSorted(), work, cron, timeZone]);

async function grant(services: LoopServices, grantId: string, sealed: string): Promise<Granted> {
  const { token, schedule, agent, goal, input } = await openEnvelope(services, grantId, sealed);
  if (!schedule) throw refusal('The envelope holds a task, not a schedule.');
  const caller = await services.verifyToken(token, new Date());
  const work = { agent, goal, input };
  if (oneCallOf(agent)?.kind === 'mandate') throw refusal('A schedule cannot ask for a mandate.');
  if (!(await planWork(services, grantId, caller, work))) await parseInput(services, work);
  checkScopes(services, grantId, agent, caller);

  const { name } = schedule;
  const asked = { ...caller, ...checkCalendar(schedule), grantId, id: scheduleIdOf(caller.tenant, name), name, work };
  const stored = await insertSchedule(services.database, asked);
  if (!stored) throw refusal('This request was used before. Run `countersign schedule create` again.');
  if (stored.state === 'revoked') throw revoked(caller.subject);
  if (termsOf(stored) !== termsOf(asked)) {
    throw new CountersignError(
      'conflict',
      `The schedule ${stored.id} exists with another caller, agent, goal, input or calendar. Delete it first.`,
    );
  }
  const { id, tenant, state } = stored;
  return { status: 'granted', id, tenant, paused: state === 'paused', grantId: stored.grantId };
}

/** Verifies a token once, and leaves a row that stands in for it at each firing. */
export const grantSchedule =
  (services: LoopServices): Activities['grantSchedule'] =>
  async ({ taskId, envelope }) => {
    const answer = await grant(services, taskId, envelope).catch(asRefused);
    if (answer.status === 'granted') return answer;
    // The reason can quote the input, so it goes to its caller through a row.
    await addRefusal(services.database.sql, { id: taskId, tenant: '' }, answer.error);
    return { status: 'refused', error: { code: answer.error.code, message: 'The schedule was refused.' } };
  };
