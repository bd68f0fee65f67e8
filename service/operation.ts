// What a row of the table of operations is, and the parts that many rows share.

import { z } from 'zod';
import type { Approvers } from '../auth/quorum.js';
import { compileApprovers } from '../config/people.js';
import { formatDuration, parseDuration } from '../protocol/duration.js';
import { CountersignError } from '../protocol/errors.js';
import { limits } from '../protocol/limits.js';
import type { Logger } from '../protocol/log.js';
import type { Limit } from '../protocol/money-limits.js';
import { publishedConfig } from '../store/configs.js';
import type { Database } from '../store/database.js';
import { judgedAmong } from '../store/decision-lists.js';
import { receiptsOf } from '../store/deliveries.js';
import type { Placed, Position, Slice } from '../store/pages.js';
import { atAnEnd, notQueued } from '../store/submissions.js';
import type { Link } from '../temporal/link.js';
import { type Asker, reaches, type WHO } from './caller.js';
import { Watcher } from './watcher.js';

/** All that an operation can reach, which includes no tool and no private key. */
export interface Context {
  link: Link;
  database: Database;
  log: Pick<Logger, 'warn'>;
  /** The approvers that the workers have published, or else those of the door's own config. */
  approvers(): Promise<Approvers>;
  admissions: Watcher;
  endings: Watcher;
  receipts: Watcher;
  lists: Watcher;
}

export function contextOf(link: Link, database: Database, log: Context['log'], own: Approvers = new Map()): Context {
  const { sql } = database;
  let known = { text: '', approvers: own };
  return {
    link,
    database,
    log,
    async approvers() {
      const entries = (await publishedConfig(sql, link.settings.taskQueue))?.approvers;
      const text = JSON.stringify(entries);
      if (entries && text !== known.text) known = { text, approvers: compileApprovers(entries) };
      return known.approvers;
    },
    admissions: new Watcher((ids) => notQueued(sql, ids)),
    endings: new Watcher((ids) => atAnEnd(sql, ids)),
    receipts: new Watcher(async (ids) => [...(await receiptsOf(sql, ids)).keys()]),
    lists: new Watcher((ids) => judgedAmong(sql, ids)),
  };
}

export interface Operation<
  Input extends z.ZodType = z.ZodType,
  Output extends z.ZodType = z.ZodType,
  Target = unknown,
> {
  summary: string;
  /** A field of the input that the path does not name goes in the query of a GET, and in the body of a POST. */
  route: `${'GET' | 'POST'} /v1/${string}`;
  /** The fields of a POST that go in its query all the same. */
  inQuery?: string[];
  /** Which side of the HTTP exchange is a file's own bytes and not JSON. The operation sees `{ type, data }`. */
  file?: 'body' | 'answer';
  input: Input;
  output: Output;
  who: keyof typeof WHO;
  /** The most that the door takes in its body, if that is more than `limits.bodyBytes`. */
  bodyBytes?: number;
  /** Without Temporal the operation can do nothing, so the door says so at once. */
  needsTemporal?: true;
  /** Running the operation twice is not the same as running it once, so a client does not try it again. */
  once?: true;
  /** The operation may stop money, so the stop is witnessed before the answer, if Temporal is there. */
  stops?: true;
  /**
   * Finds what the operation acts on. A thing that the caller may not see is reported exactly like one that does not
   * exist.
   */
  find?(context: Context, caller: Asker, input: z.output<Input>): Promise<Target & { owner: string | null }>;
  run(context: Context, caller: Asker, input: z.output<Input>, target: Target): Promise<NoInfer<z.input<Output>>>;
}

export function operation<Input extends z.ZodType, Output extends z.ZodType, Target>(
  row: Operation<Input, Output, Target>,
): Operation<Input, Output, Target> {
  return row;
}

const TELL_WITHIN_MS = 4000;

export const invalid = (message: string): CountersignError => new CountersignError('invalid_input', message);

/** PostgreSQL's text cannot hold a NUL. */
export const text = z
  .string()
  .min(1)
  .max(1000)
  .refine((value) => !value.includes('\0'), 'it holds a NUL');
export const tenant = text.optional().describe("With another than the token's, nothing is found.");
export const reason = z.string().max(limits.reasonChars);
export const flag = z.enum(['true', 'false']).transform((given) => given === 'true');
export const instant = z.iso.datetime({ offset: true }).transform((given) => new Date(given));
/** A `Date` to a handler, and text to whoever reads the answer. */
export const moment = z.date().transform((date) => date.toISOString());

export const waitMs = z
  .string()
  .transform((given) => parseDuration(given) ?? Infinity)
  .refine((ms) => ms <= limits.waitMs, `expected a duration such as 30s, of ${formatDuration(limits.waitMs)} at most`)
  .optional();

const cursorOf = ({ micros, id }: Position): string => Buffer.from(`${micros} ${id}`).toString('base64url');

const cursor = z.string().transform((given, context): Position => {
  const [, micros, id] = /^(\d{1,16}) ([^\0]+)$/.exec(Buffer.from(given, 'base64url').toString()) ?? [];
  if (micros && id) return { micros, id };
  context.addIssue('expected the `next` of an earlier page');
  return z.NEVER;
});

export const PAGING = {
  tenant,
  limit: z.coerce.number().int().min(1).max(limits.pageItems).default(100),
  cursor: cursor.optional().describe('The `next` of the page before.'),
};

export const pageOf = <Item extends z.ZodType>(item: Item) =>
  z.object({ items: z.array(item), next: z.string().nullable().describe('Null on the last page, and only there.') });

/** Whose rows a list may have. */
export interface Scope {
  tenant: string | undefined;
  subject: string | undefined;
}

export const scopeOf = (caller: Asker, named?: string): Scope => ({
  tenant: caller.tenant ?? named,
  subject: caller.only,
});

/**
 * The tenants that a report on money covers: the named one or the caller's, or else those that are `active` or have a limit
 * of their own. A star is no tenant's name, so it gets the general limits with nothing used.
 */
export async function tenantsToReport(
  caller: Asker,
  named: string | undefined,
  moneyLimits: Limit[],
  active: () => Promise<string[]>,
): Promise<string[]> {
  const tenant = named ?? caller.tenant;
  if (tenant !== undefined) return reaches(caller, tenant) ? [tenant] : [];
  return [...new Set([...(await active()), ...moneyLimits.flatMap(({ tenants }) => tenants ?? []), '*'])];
}

export async function readPage<Item>(
  caller: Asker,
  { tenant: named, limit, cursor: after }: { tenant?: string; limit: number; cursor?: Position },
  read: (scope: Scope, slice: Slice) => Promise<Placed<Item>[]>,
): Promise<{ items: Item[]; next: string | null }> {
  const rows = reaches(caller, named) ? await read(scopeOf(caller, named), { after, count: limit + 1 }) : [];
  const last = rows.length > limit && rows[limit - 1];
  return { items: rows.slice(0, limit).map(({ item }) => item), next: last ? cursorOf(last.position) : null };
}

/** Tells Temporal of a change that is stored already. If that fails, the sweeper tells it later. */
export function tellTemporal(
  { link, log }: Context,
  tell: (
    signals: typeof import('../temporal/start.js'),
    temporal: Parameters<Parameters<Link['use']>[0]>[0],
  ) => Promise<unknown>,
): Promise<unknown> {
  return link
    .use(async (temporal) => {
      const signals = await import('../temporal/start.js');
      return temporal.withDeadline(Date.now() + TELL_WITHIN_MS, () => tell(signals, temporal));
    })
    .catch((error: Error) =>
      log.warn({ cause: error.message }, 'It is stored, and its workflow hears of it once Temporal answers.'),
    );
}
