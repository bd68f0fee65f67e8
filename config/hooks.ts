// The config's `notify`, and the names under which the ledger keeps what each hook has yet to be told.
import { z } from 'zod';
import type { TaskEvent } from '../protocol/events.js';
import { hashOf } from '../protocol/hash.js';

/** Gets one event at a time. The function is called outside any task, and again later if it throws. */
export type Notify = (event: TaskEvent, options: { signal: AbortSignal }) => unknown;

/** Events with one topic share a message, which goes out when the first of them is due. */
export interface Placing {
  topic: string;
  /** How long an event waits for others of its topic. */
  afterMs: number;
  /** The longest that an event waits, however recently its topic was posted. */
  withinMs: number;
}

/** A hook that sums events up, as `slack` makes one. Workers give it one topic a second between them. */
export interface Digest {
  /** The name by which the ledger and the log know the hook. */
  hookName: string;
  /** Undefined for an event that the hook does not want. */
  place(event: TaskEvent): Placing | undefined;
  /** Gets a topic's events, oldest first, and gets them again if it throws. */
  post(events: TaskEvent[], options: { signal: AbortSignal }): Promise<void>;
}

/** What `webhook` adds to its function. */
export interface Selective {
  hookName: string;
  wants(event: TaskEvent): boolean;
}

export type Hook = { name: string } & ({ digest: Digest } | { notify: Notify & Partial<Selective> });

/** Thrown by a digest whose receiver has said how long to stay away. */
export class Busy extends Error {
  readonly retryAfterMs: number;

  constructor(message: string, retryAfterMs: number) {
    super(message);
    this.retryAfterMs = retryAfterMs;
  }
}

/** A hook's name goes into rows and logs, so it holds only a hash of `identity`, which may be a secret URL. */
export const hookNameOf = (kind: string, identity: string): string => `${kind} ${hashOf(identity).slice(0, 12)}`;

const isHook = (value: unknown): boolean =>
  typeof value === 'function' || typeof (value as Digest | null)?.post === 'function';

export const hookList = z.preprocess(
  (given) => (given === undefined ? [] : [given].flat()),
  z.array(z.custom<Notify | Digest>(isHook, 'expected a function, or what `webhook` or `slack` returns')),
);

/** A hook is known by its URL or its code, and not by its place, so a list can be reordered while events wait. */
export function compileHooks(given: ((Notify & Partial<Selective>) | Digest)[]): Hook[] {
  const names = given.map((hook) => hook.hookName ?? hookNameOf('function', String(hook)));
  return given.map((hook, index) => {
    const alike = names.slice(0, index).filter((name) => name === names[index]).length;
    const name = `${names[index]}${alike > 0 ? ` ${alike + 1}` : ''}`;
    return typeof hook === 'function' ? { name, notify: hook } : { name, digest: hook };
  });
}
