// What a move can aim at.
import { isDeepStrictEqual } from 'node:util';

export const named = (items, field, name) => [...items].find((item) => item[field] === name);
export const short = (key) => key.slice(0, 6);
export const effectNamed = ({ rows }, name) => rows.effects.find(({ key }) => key.startsWith(name));
export const waitingActivities = ({ temporal }) => [...temporal.activities].filter(({ attempt }) => !attempt);
export const pausedProcesses = ({ processes }) => [...processes].filter(({ paused }) => paused);
export const hangingSends = ({ provider }) => provider.sends.filter(({ answer, process }) => answer && !process.killed);

/** Draws one of `items`, and makes a move of it. */
export const oneOf = (random, items, moveOf) => (items.length > 0 ? moveOf(random.pick(items)) : undefined);

/** Whoever stores a decision or a cancellation may then find Temporal away. */
export const awayOf = ({ features }, random) => features.outages && random.chance(0.2) && { away: true };

export const doubtsOf = ({ rows }) => rows.effects.filter(({ state }) => state === 'unknown' || state === 'in_flight');

export const parentsOf = ({ rows }) => rows.splits.flatMap(({ taskId, status }) => (status ? [] : taskId));

export const tasksOf = ({ rows }) => [...rows.tasks.map(({ id }) => id), ...rows.queued];

/** The moments at which a theme aims its moves. */
export function momentOf(world) {
  const { effects, requests, calls } = world.rows;
  const own = effects.filter(({ stub }) => !stub);
  const isUnsent = (key) =>
    (effectNamed(world, key)?.state ?? 'not_applied') === 'not_applied' && named(calls, 'key', key)?.status === null;
  const sentAt = ({ key }) => world.provider.sends.find((send) => send.key === key)?.committedAt;
  return {
    deployed: !isDeepStrictEqual(world.terms, world.features),
    doubt: own.some(({ state }) => state === 'unknown'),
    frozen: world.rows.freezes.length > 0,
    stalled: pausedProcesses(world).length > 0,
    /** Since a worker stalled, and since the backup, another has sent something. */
    overtaken: pausedProcesses(world).some(({ pausedAt }) =>
      world.provider.sends.some(({ committedAt }) => committedAt > Math.max(pausedAt, world.backedUpAt)),
    ),
    /** A worker has stalled between its claim and its send. */
    halfway: own.some((effect) => effect.state === 'in_flight' && !sentAt(effect)),
    behind: world.behind,
    unused: requests.some(({ topic, outcome }) => outcome === 'approve' && isUnsent(topic)),
    /** An effect from before the backup has been given up, and another has been sent since. */
    retaken:
      own.some((effect) => effect.state === 'not_applied' && sentAt(effect) < world.backedUpAt) &&
      own.some((effect) => sentAt(effect) > world.backedUpAt),
  };
}
