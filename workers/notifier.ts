// Delivers events. This runs beside the tasks and not in them, so a broken hook holds nothing up.
import type { Busy, Digest, Hook, Notify } from '../config/hooks.js';
import type { Services } from '../engine/services.js';
import { within } from '../protocol/bounded.js';
import { messageOf } from '../protocol/errors.js';
import { needsPerson, type TaskEvent } from '../protocol/events.js';
import { hasDueEvents, takeEvents } from '../store/events.js';
import {
  addNotices,
  deleteNotices,
  freeHook,
  leaseNotices,
  type Notice,
  noticesOn,
  postponeNotices,
  seeHooks,
  takeOwed,
  takeTopic,
} from '../store/notices.js';
import type { Chore } from './serving.js';

const MOVED_AT_ONCE = 500;
const SENT_AT_ONCE = 100;
const EVENTS_PER_MESSAGE = 25_000;
const MESSAGE_GAP_MS = 1000;
const HOOK_TIMEOUT_MS = 15_000;
const LEASE_MS = 2 * HOOK_TIMEOUT_MS;
/** With waits that double up to an hour, this is about three days. */
const MAX_FAILURES = 84;

/** Enough for a log line to find the event by. Payees, amounts and what tools have said stay out of the log. */
function namesIn(event: TaskEvent): object {
  return {
    taskId: event.taskId,
    tenant: event.tenant,
    event: event.type,
    ...('key' in event && { key: event.key, tool: event.tool }),
    ...('status' in event && { status: event.status }),
    ...('request' in event && { requestId: event.request.id }),
    ...('freeze' in event && { freezeId: event.freeze.id }),
    ...('counts' in event && { batch: event.batch }),
    ...('schedule' in event && { schedule: event.schedule }),
  };
}

/** A batch's approvals get one warning between them, so that a run does not bury the rest of the log. */
function isWorthWarning(event: TaskEvent): boolean {
  if (event.type === 'batch.ready') return event.counts.asking > 0;
  return needsPerson(event) && !('batched' in event);
}

function noticeFor(hook: Hook, event: TaskEvent): Notice | [] {
  if ('notify' in hook)
    return hook.notify.wants?.(event) === false ? [] : { hook: hook.name, event, afterMs: 0, withinMs: 0 };
  const placing = hook.digest.place(event);
  return placing ? { hook: hook.name, event, ...placing } : [];
}

const noticesFor = (hooks: Hook[], events: TaskEvent[]): Notice[] =>
  hooks.flatMap((hook) => events.flatMap((event) => noticeFor(hook, event)));

/** Empties the outbox into a notice for each hook that wants an event. */
export async function handOutEvents({ database, hooks, log }: Services, stopping: AbortSignal): Promise<void> {
  let more = await hasDueEvents(database.sql);
  while (more && !stopping.aborted) {
    more = await database.transaction(async (sql) => {
      const events = await takeEvents(sql, MOVED_AT_ONCE);
      await addNotices(sql, noticesFor(hooks, events));
      for (const event of events) {
        if (event.type === 'effect.contradicted')
          log.error(namesIn(event), "An effect's records contradict each other.");
        if (hooks.length === 0 && isWorthWarning(event))
          log.warn(namesIn(event), 'An event needs a person, and the config has no `notify` to tell one.');
      }
      return events.length === MOVED_AT_ONCE;
    });
  }
}

async function tryLater({ database, log }: Services, hook: string, events: TaskEvent[], error: unknown): Promise<void> {
  const [first] = events;
  if (!first) return;
  const cause = messageOf(error);
  log.warn({ ...namesIn(first), hook, events: events.length, cause }, 'The notify hook failed.');
  const spent = new Set(await postponeNotices(database.sql, hook, events, MAX_FAILURES));
  const givenUp = events.filter(({ id }) => spent.has(id));
  for (const event of givenUp) log.error({ ...namesIn(event), hook, cause }, 'The notify hook failed for good.');
  await deleteNotices(database.sql, hook, givenUp);
}

async function sendEach(services: Services, hook: string, notify: Notify, stopping: AbortSignal): Promise<void> {
  const { sql } = services.database;
  while (!stopping.aborted) {
    const events = await leaseNotices(sql, hook, SENT_AT_ONCE, LEASE_MS);
    const ends = await Promise.allSettled(
      events.map((event) => within(HOOK_TIMEOUT_MS, (signal) => notify(event, { signal }), stopping)),
    );
    const sent = events.filter((_, index) => ends[index]?.status === 'fulfilled');
    const failed = events.filter((_, index) => ends[index]?.status === 'rejected');
    await deleteNotices(sql, hook, sent);
    await tryLater(services, hook, failed, ends.find((end) => end.status === 'rejected')?.reason);
    // A hook that is down gets one round a second, and not all that a run has raised.
    if (events.length < SENT_AT_ONCE || sent.length === 0) return;
  }
}

async function postTopic(services: Services, hook: string, digest: Digest, stopping: AbortSignal): Promise<void> {
  const { sql } = services.database;
  const topic = await takeTopic(sql, hook, LEASE_MS);
  if (topic === undefined) return;
  const notices = await noticesOn(sql, hook, topic, EVENTS_PER_MESSAGE);
  const news = notices.flatMap(({ event, moot }) => (moot ? [] : event));
  let gapMs = MESSAGE_GAP_MS;
  try {
    await within(HOOK_TIMEOUT_MS, (signal) => digest.post(news, { signal }), stopping);
    const all = notices.map(({ event }) => event);
    await deleteNotices(sql, hook, all);
  } catch (error) {
    // Not `instanceof`, because a config may import another copy of this package.
    gapMs = Math.max(gapMs, (error as Partial<Busy>).retryAfterMs ?? 0);
    // Only the events that were due count as failed, or a stream of new events would use up the tries of the first.
    const failed = notices.flatMap(({ event, due }) => (due ? event : []));
    await tryLater(services, hook, failed, error);
  }
  await freeHook(sql, hook, gapMs);
}

/** One round for one hook. */
export async function deliverEvents(services: Services, hook: Hook, stopping: AbortSignal): Promise<void> {
  await handOutEvents(services, stopping);
  if ('notify' in hook) await sendEach(services, hook.name, hook.notify, stopping);
  else await postTopic(services, hook.name, hook.digest, stopping);
}

const kindOf = ({ name }: { name: string }): string | undefined => name.split(' ')[0];

/**
 * Gives what a hook was still owed when it left the config to those that came in its place, such as the same hook with
 * its URL mended. Hooks that were listed beside it have had those events already.
 */
export async function reviewHooks({ database, hooks, log }: Services, stopping: AbortSignal): Promise<void> {
  const names = hooks.map(({ name }) => name);
  for (const gone of await seeHooks(database.sql, names)) {
    const newcomers = hooks.filter(({ name }) => !gone.listedWith.includes(name));
    const alike = newcomers.filter((hook) => kindOf(hook) === kindOf(gone));
    const heirs = alike.length > 0 ? alike : newcomers;
    let more = heirs.length > 0 || gone.forGood;
    while (more && !stopping.aborted) {
      more = await database.transaction(async (sql) => {
        const events = await takeOwed(sql, gone.name, MOVED_AT_ONCE);
        await addNotices(sql, noticesFor(heirs, events));
        for (const event of heirs.length === 0 ? events.filter(needsPerson) : [])
          log.error({ ...namesIn(event), hook: gone.name }, 'A hook left the config before it got this event.');
        return events.length > 0;
      });
    }
  }
}

/** Each hook has a chore of its own, so none waits for another. */
export function notifyingChores(services: Services): Chore[] {
  const rounds = services.hooks.map((hook) => (signal: AbortSignal) => deliverEvents(services, hook, signal));
  if (rounds.length === 0) rounds.push((signal) => handOutEvents(services, signal));
  return [
    { everyMs: 10_000, run: (signal) => reviewHooks(services, signal) },
    ...rounds.map((run) => ({ everyMs: 1000, run })),
  ];
}
