// One signature for many requests.
import { z } from 'zod';
import { claimsIn } from '../../auth/decision.js';
import { isListDecision, type ListEntry, totalsOf } from '../../protocol/decision.js';
import { CountersignError, messageOf } from '../../protocol/errors.js';
import { limits } from '../../protocol/limits.js';
import { VERDICTS } from '../../protocol/request.js';
import * as shapes from '../../protocol/shapes.js';
import { isServed } from '../../store/configs.js';
import { addList, findList, receiptsIn } from '../../store/decision-lists.js';
import { noteStop } from '../../store/stops.js';
import { type Asker, reaches, sees } from '../caller.js';
import { type Context, invalid, operation, text, waitMs } from '../operation.js';
import { UNJUDGED } from './requests.js';

type Outcome = z.input<typeof shapes.listOutcome>;

const ENTRIES_PER_REQUEST_SPENT = 1000;
const NOT_OPEN = { counted: false, closed: true, message: "The list's tenant has no such request." };

const wait = waitMs.describe('How long to wait for all of it to be judged, such as 20s. By default it does not.');
const wellFormed = text.refine((value) => value.isWellFormed(), 'it holds a lone surrogate');
const entry = z.strictObject({
  ...shapes.listEntry.shape,
  request: wellFormed,
  digest: z.string().regex(/^[\da-f]{64}$/),
  verdict: z.enum(VERDICTS),
  amount: z.strictObject(shapes.money.shape).nullable(),
});

/** Checks only what would keep a judge from reading the list. The signature and the root are the judge's to check. */
function checkEntries(entries: ListEntry[]): void {
  if (new Set(entries.map(({ request }) => request)).size < entries.length)
    throw invalid('The list names a request twice.');
  try {
    totalsOf(entries);
  } catch (error) {
    throw invalid(`An amount of the list cannot be used: ${messageOf(error)}.`);
  }
}

async function outcomeOf(context: Context, caller: Asker, id: string, count: number, ms = 0): Promise<Outcome> {
  const { sql } = context.database;
  const served = await isServed(sql);
  if (served && ms > 0) await caller.waiting(() => context.lists.until(id, ms, caller.left));
  const groups = await receiptsIn(sql, id);
  const delivered = new Set(groups.flatMap(({ places }) => places));
  const unknown = Array.from({ length: count }, (_, place) => place).filter((place) => !delivered.has(place));
  return {
    id,
    judging: served && groups.some(({ receipt }) => !receipt),
    receipts: [
      ...groups.map(({ receipt, places }) => ({ ...(receipt ?? UNJUDGED), places })),
      ...(unknown.length > 0 ? [{ ...NOT_OPEN, places: unknown }] : []),
    ],
  };
}

export const LIST_OPERATIONS = {
  sendDecisionList: operation({
    summary: 'Send one signature over a list of verdicts, and hear of each whether it counted',
    route: 'POST /v1/decision-lists',
    stops: true,
    who: 'approvers',
    once: true,
    bodyBytes: limits.listBytes,
    input: z.strictObject({
      decision: z.string().max(limits.decisionBytes).describe('A compact JWS over the root, the count and the totals.'),
      entries: z.array(entry).min(1).max(limits.listEntries),
      wait,
    }),
    output: shapes.listOutcome,
    async run(context, caller, { decision: jws, entries, wait: ms }) {
      const { database } = context;
      caller.spend(Math.floor(entries.length / ENTRIES_PER_REQUEST_SPENT));
      const claims = claimsIn(jws);
      if (!isListDecision(claims) || !text.safeParse(claims.tenant).success)
        throw invalid('This is not a signed list.');
      checkEntries(entries);
      const { tenant } = claims;
      const list = { tenant, sentBy: caller.subject, jws, entries };
      const id = reaches(caller, tenant) && (await addList(database, list, caller.only));
      if (!id) throw new CountersignError('not_found', 'None of the requests of the list exists.');
      const outcome = await outcomeOf(context, caller, id, entries.length, ms);
      const unjudged = outcome.receipts.find(({ counted }) => counted === null)?.places ?? [];
      if (unjudged.some((place) => entries[place]?.verdict !== 'approve'))
        await noteStop(database.sql, { kind: 'unjudged' });
      return outcome;
    },
  }),

  getDecisionList: operation({
    summary: 'Hear how the entries of a list were judged, for an hour after it was sent',
    route: 'GET /v1/decision-lists/{id}',
    who: 'approvers',
    input: z.strictObject({ id: z.guid(), wait }),
    output: shapes.listOutcome,
    async run(context, caller, { id, wait: ms }) {
      const list = await findList(context.database.sql, id);
      if (list && reaches(caller, list.tenant) && sees(caller, list.sentBy))
        return outcomeOf(context, caller, id, list.count, ms);
      throw new CountersignError('not_found', `No list ${id} was sent in the last hour.`);
    },
  }),
};
