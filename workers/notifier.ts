import type { Services } from '../engine/services.js';
import { within } from '../protocol/deadline.js';
import { messageOf } from '../protocol/errors.js';
import type { TaskEvent } from '../protocol/events.js';
import { type Delivery, deleteEvents, leaseEvents, postponeEvent } from '../store/events.js';

const BATCH_SIZE = 100;
const HOOK_TIMEOUT_MS = 15_000;
/** With waits that double up to an hour, this is about three days. */
const MAX_TRIES = 84;

/** Listed this way round so that a new type of event is heard of unless someone decides otherwise. */
const GOOD_NEWS: TaskEvent['type'][] = [
  'request.closed',
  'task.completed',
  'effect.settled',
  'effect.undone',
  'undo.completed',
  'freeze.lifted',
  // Each of its requests has an event of its own.
  'batch.ready',
];

function needsPerson(event: TaskEvent): boolean {
  if (event.type === 'batch.finished') return event.counts.refused > 0;
  return event.type === 'effect.held' ? event.hold !== 'not_before' : !GOOD_NEWS.includes(event.type);
}

/** Enough to look it up. Payees, amounts and what tools have said stay out of the log. */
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

/** True once the event is dealt with: delivered, or given up. */
async function deliver(
  { notify, database, log }: Services,
  { event, tries }: Delivery,
  stopping: AbortSignal,
): Promise<boolean> {
  const fields = { ...namesIn(event), tries };
  if (event.type === 'effect.contradicted') log.error(fields, "An effect's records contradict each other.");
  if (!notify) {
    if (needsPerson(event)) log.warn(fields, 'An event needs a person, and the config has no `notify` to tell one.');
    return true;
  }
  try {
    await within(HOOK_TIMEOUT_MS, (signal) => notify(event, { signal }), stopping);
    return true;
  } catch (error) {
    const givingUp = tries >= MAX_TRIES;
    log[givingUp ? 'error' : 'warn'](
      { ...fields, cause: messageOf(error) },
      `The notify hook failed${givingUp ? ' for good' : ''}.`,
    );
    if (!givingUp) await postponeEvent(database.sql, event.id, Math.min(500 * 2 ** tries, 3_600_000));
    return givingUp;
  }
}

/** Empties the outbox. It runs beside the tasks and not in them, so a broken hook holds nothing up. */
export async function deliverEvents(services: Services, stopping: AbortSignal): Promise<void> {
  const { sql } = services.database;
  const deliveries = await leaseEvents(sql, BATCH_SIZE, 2 * HOOK_TIMEOUT_MS);
  const done = await Promise.all(
    deliveries.map(async (each) => ((await deliver(services, each, stopping)) ? [each.event.id] : [])),
  );
  if (deliveries.length > 0) await deleteEvents(sql, done.flat());
  if (deliveries.length === BATCH_SIZE && !stopping.aborted) await deliverEvents(services, stopping);
}
