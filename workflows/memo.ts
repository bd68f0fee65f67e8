// What a client can read with no worker. The memo is copied into every listing, and into history on every change.
import { byteLength } from '../protocol/json.js';
import { limits } from '../protocol/limits.js';
import type { Memo, Parked } from '../protocol/messages.js';
import type { OpenRequest } from '../protocol/request.js';
import type { TaskStatus } from '../protocol/task.js';

export const MEMO_CHARS = 16_000;
/** For the IDs of the requests that do not fit: one for each call of a turn. */
const ID_BYTES = (limits.callsPerTurn + 1) * (limits.taskIdBytes + 10);

/** Takes values for as long as their JSON fits. */
function roomFor(size: number, measure: (text: string) => number): (value: unknown) => boolean {
  let room = size;
  return (value) => {
    room -= measure(JSON.stringify(value));
    return room >= 0;
  };
}

/** A change of this is what makes a workflow write its memo, so it has to stay as release 1 worked it out. */
export function inboxOf(open: OpenRequest[]): Required<Pick<Memo, 'requests' | 'moreRequests'>> {
  const briefs = open.map(({ trail, ...request }) => request);
  const requests = briefs.filter(roomFor(MEMO_CHARS, (text) => text.length));
  return { requests, moreRequests: briefs.slice(requests.length).map(({ id }) => id) };
}

export function notesOf(parked: Parked[]): Required<Pick<Memo, 'notices' | 'held'>> {
  const waits = parked.map(({ wait }) => wait);
  return {
    notices: Object.fromEntries(
      waits.flatMap(({ requestId, detail }) => (requestId && detail ? [[requestId, detail]] : [])),
    ),
    held: waits.filter(({ hold }) => hold),
  };
}

/** The open requests come first, and what does not fit takes a query. */
export function memoOf(parked: Parked[], approved: OpenRequest[]): Memo {
  const open = parked.flatMap(({ request }) => request ?? []);
  const { notices, held } = notesOf(parked);
  const fits = roomFor(limits.memoBytes - ID_BYTES, byteLength);
  const requests = inboxOf(open).requests.filter(
    (request) => byteLength(JSON.stringify(request)) < limits.memoBytes - ID_BYTES && fits(request),
  );
  return {
    requests,
    moreRequests: open.map(({ id }) => id).filter((id) => !requests.some((request) => request.id === id)),
    notices: Object.fromEntries(Object.entries(notices).filter(fits)),
    held: held.filter(fits),
    approved: approved.map(({ trail, ...request }) => request).filter(fits),
  };
}

/** The end of a task that did not complete, with as many of its newest effects as fit. */
export function endMemoOf(result: TaskStatus): Memo {
  const fits = roomFor(limits.memoBytes - byteLength(JSON.stringify({ ...result, effects: [] })), byteLength);
  const effects = result.effects.toReversed().filter(fits).reverse();
  const left = result.effects.length - effects.length;
  const incomplete = `Temporal has no room for the oldest ${left}. Set DATABASE_URL to list all.`;
  return { approved: [], result: { ...result, effects, ...(left > 0 && { incomplete }) } };
}
