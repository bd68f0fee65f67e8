import type { Setup } from '../../config/setup.js';
import { oneCallOf } from '../../protocol/work.js';
import { findSchedules, type Schedule } from '../../store/schedules.js';
import type { Link } from '../../temporal/link.js';
import { describeSchedule } from '../calendars.js';
import { forgottenSchedules } from '../maintenance/recover-schedules.js';
import type { Verdict } from './finding.js';

async function whyUnfit({ agents, catalog }: Setup, schedule: Schedule): Promise<string | undefined> {
  const { work, tenant, subject, scopes } = schedule;
  const called = oneCallOf(work.agent)?.tool;
  if (called) {
    const tool = catalog.get(called);
    if (!tool?.direct) return `the config has no direct tool "${called}". Put it back, or delete the schedule`;
    const { ok } = await tool.input.parse(work.input ?? {}, { tenant, subject, scopes });
    return ok ? undefined : `its arguments no longer fit the tool "${called}". Delete it and create it again`;
  }
  const agent = agents.get(work.agent);
  if (!agent) return `the config has no agent "${work.agent}". Put it back, or delete the schedule`;
  const fits = (await agent.input?.parse(work.input))?.ok ?? true;
  return fits ? undefined : `its input no longer fits the agent "${work.agent}". Delete it and create it again`;
}

async function problemOf(link: Link, setup: Setup, schedule: Schedule): Promise<string | undefined> {
  const unfit = await whyUnfit(setup, schedule);
  if (unfit) return unfit;
  const { state } = await describeSchedule(link, schedule);
  if (state === 'revoked') return `the grant of ${schedule.subject} was revoked. Create it again, or delete it`;
  return state === 'missing' ? 'Temporal has lost it. Run `countersign recover`' : undefined;
}

/** A schedule that cannot fire starts no task, so nothing else would wait or fail in its place. */
export async function schedulesFire(link: Link, setup: Setup): Promise<Verdict> {
  const schedules = (await findSchedules(link.sql)).filter(({ state }) => state !== 'paused');
  const problems: string[] = [];
  for (const schedule of schedules) {
    const problem = await problemOf(link, setup, schedule);
    if (problem) problems.push(`${schedule.id} cannot fire: ${problem}.`);
  }
  for (const id of await forgottenSchedules(link)) {
    problems.push(`${id} cannot fire: the database has forgotten it. Delete it, and create it again if it is wanted.`);
  }
  if (problems.length > 0) throw new Error(problems.join(' '));
  return schedules.length > 0 ? `${schedules.length} can fire` : 'none are active';
}
