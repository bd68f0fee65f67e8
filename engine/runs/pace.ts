// How many lines of a run are worked on at once. With a slow provider it is one group at a time. With a quick one, the
// slices grow, and the next is previewed while the last is sent. Either way only one group is with the provider.

import { claimAndSend, type Outgoing } from '../calls/send.js';
import { lastApproval } from '../calls/state.js';
import type { Services } from '../services.js';

/** After this long an activity begins no further slice, so a worker that is to stop does not wait for a whole file. */
const STRETCH_MS = 2000;
const QUICK_MS = 400;
const WIDEST = 128;
/** What is previewed ahead of its turn is sent within this time, or else previewed again later. */
const FRESH_MS = 1500;

/** A place in the queue for the provider. Whoever takes one must `leave` it. */
interface Turn {
  comes: Promise<void>;
  leave(): void;
}

export interface Pace {
  concurrency: number;
  takeTurn(): Turn;
  /** True once what the slice has not begun must be left for later. */
  isLate(): boolean;
}

function turns(): () => Turn {
  let last = Promise.resolve();
  return () => {
    const comes = last;
    let leave = (): void => {};
    const left = new Promise<void>((resolve) => {
      leave = resolve;
    });
    last = comes.then(() => left);
    return { comes, leave };
  };
}

/** Waits for all, so that nothing is still under way when a failure is reported. */
async function allOrThrow<Value>(promises: Promise<Value>[]): Promise<Value[]> {
  await Promise.allSettled(promises);
  return Promise.all(promises);
}

/** Works through the lines in order, as far as one activity should. */
export async function inSlices<Line>(
  lines: Line[],
  concurrency: number,
  advance: (slice: Line[], pace: Pace) => Promise<void>,
): Promise<void> {
  const waiting = [...lines];
  const takeTurn = turns();
  let until = Date.now() + STRETCH_MS;
  let width = concurrency;
  let late = false;
  const goesOn = (): boolean => waiting.length > 0 && !late && Date.now() <= until;

  /** Sets the width at which the next slice should be quick too. True if this one was. */
  async function next(count: number, freshMs: number): Promise<boolean> {
    const began = Date.now();
    // One late slice makes all late, or later lines would overtake those that it leaves.
    const isLate = (): boolean => {
      late ||= Date.now() - began > freshMs;
      return late;
    };
    await advance(waiting.splice(0, count), { concurrency, takeTurn, isLate }).catch((error: unknown) => {
      until = 0;
      throw error;
    });
    const tookMs = Math.max(Date.now() - began, 1);
    const groups = Math.floor(Math.min((count * QUICK_MS) / tookMs, WIDEST) / concurrency);
    width = Math.max(groups, 1) * concurrency;
    return tookMs < QUICK_MS;
  }
  async function hurry(): Promise<void> {
    while (goesOn()) await next(width, FRESH_MS);
  }
  while (goesOn()) if (await next(concurrency, Infinity)) await allOrThrow([hurry(), hurry()]);
}

/** The gate will ask about such a call, and so it takes no room in a group. */
const lacksSignature = ({ dispatch, wish }: Outgoing): boolean =>
  wish.to === 'send' && wish.facts.signing !== null && !wish.tool.handlers.mandate && !lastApproval(dispatch);

function groupsOf(outgoing: Outgoing[], concurrency: number): Outgoing[][] {
  const groups: Outgoing[][] = [];
  let room = 0;
  for (const each of outgoing) {
    if (room === 0) {
      groups.push([]);
      room = concurrency;
    }
    groups.at(-1)?.push(each);
    if (!lacksSignature(each)) room--;
  }
  return groups;
}

/**
 * Sends group after group, and returns the tasks whose calls it claimed. A group that has succeeded is recorded while the
 * next is claimed. Any other end is recorded first, since it may open a breaker.
 */
export async function sendInGroups(
  services: Services,
  outgoing: Outgoing[],
  pace: Pace,
  turn: Turn,
): Promise<string[]> {
  const sending: Promise<string[]>[] = [];
  try {
    for (const group of groupsOf(outgoing, pace.concurrency)) {
      await Promise.all([turn.comes, sending.at(-2)]);
      if (pace.isLate()) break;
      await new Promise<unknown>((succeeded, failed) => {
        const recorded = claimAndSend(services, group, () => succeeded(undefined));
        sending.push(recorded);
        recorded.then(succeeded, failed);
      });
    }
  } finally {
    turn.leave();
    await Promise.allSettled(sending);
  }
  return (await Promise.all(sending)).flat();
}
