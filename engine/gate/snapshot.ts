// All that the gate knows when it decides, and the one function that reads it.

import type { Approver, Approvers } from '../../auth/quorum.js';
import type { MandateEnding } from '../../protocol/mandate.js';
import { fromMinor, toMinor } from '../../protocol/money.js';
import { type Limit, limitsOn } from '../../protocol/money-limits.js';
import { caselessKey } from '../../protocol/names.js';
import { type Particulars, particularsOf } from '../../protocol/particulars.js';
import type { CallResult } from '../../protocol/task.js';
import { lockKeys, type Memory, memoryOfRepeat, type Sharer, sharersOf } from '../../store/business-keys.js';
import type { CallRows } from '../../store/call-rows.js';
import type { Sql } from '../../store/database.js';
import { countedDecisions } from '../../store/decisions.js';
import { topicsUnjudged } from '../../store/deliveries.js';
import { amountAhead, type Obstacles, obstaclesTo } from '../../store/holds.js';
import type { LedgerRow, Resend, Terms } from '../../store/ledger.js';
import { findMandates, lockMandates, type Mandate, usedOf } from '../../store/mandates.js';
import { type AccountRecord, accountRecordsOf, lockPayees } from '../../store/payees.js';
import { lastSignedAlongEdits, type Request } from '../../store/requests.js';
import { lockLimits, type Usage, usagesOf } from '../../store/spending.js';
import { mayUndo } from '../../store/undos.js';
import type { Tool } from '../../tool-registry/catalog.js';
import type { Facts } from '../calls/facts.js';
import { lastApproval } from '../calls/state.js';
import { type Line, limitLine } from '../holds/lines.js';
import { endingOf } from '../mandates/force.js';
import { type Vote, votesOf } from '../requests/state.js';
import { type Services, toolOf } from '../services.js';
import { keysInCommon } from './key-lists.js';

/** A first send, or another after a refusal. With `editedBy`, the call is an edit that has no row yet. */
export interface Sending {
  to: 'send';
  tool: Tool;
  facts: Facts;
  editedBy?: Approver;
}

export interface Resending {
  to: 'resend';
  tool: Tool;
  effect: LedgerRow;
  how: Resend;
  terms: Terms;
  /** The retry that people signed, or else the effect's approval. */
  standsOn: Request | undefined;
  /** The tool has a lookup, which goes on while people are asked. */
  keepLooking: boolean;
}

/** A call that sent nothing comes to the gate too, since its model must not hear "failed" of a key that is paid. */
export interface Ending {
  to: 'end';
  result: CallResult;
  elapsedMs?: number;
}

export type Wish = Sending | Resending | Ending;

/** A call, and what its worker wants to do with it. */
export interface Entry<Wanted extends Wish = Wish> extends CallRows {
  wish: Wanted;
}

export interface LimitUsage extends Usage {
  limit: Limit;
  line: Line;
  /** What waits before this call for room, in minor units, apart from the other calls of its list. */
  ahead: bigint;
}

export interface MandateUsage {
  mandate: Mandate;
  /** Set if the mandate is no longer in force. */
  ending?: MandateEnding;
  /** What is used of each of the mandate's limits, in minor units. */
  used: bigint[];
}

export interface Candidate<Wanted extends Wish = Wish> extends Entry<Wanted>, Partial<Obstacles> {
  now: Date;
  particulars: Particulars;
  /** The call's amount in minor units, or 0 if it has none. */
  minor: bigint;
  /** The other calls that have one of its business keys, in any letter case. */
  sharers: Sharer[];
  /** The latest rejection or release of the very same call, if it has no business key. */
  repeat?: Memory;
  accounts?: AccountRecord;
  usages: LimitUsage[];
  /**
   * For a send, the tool's mandates that name the requester. For a resend, the mandate that the first send went under.
   */
  mandates: MandateUsage[];
  /** The signatures that count today, on the request that the send stands on. */
  votes: Vote[];
  /** A decision on one of its requests has yet to be judged, and may be a rejection. */
  unjudged: boolean;
  /** For an edit: what was last signed for the calls that it replaces. */
  signedBefore?: Request;
  /** Today's config gives the task's agent the tool. */
  offered: boolean;
  /** False for an undo whose effect is no longer applied, or has another undo. */
  undoable: boolean;
}

export interface Snapshot {
  limits: Limit[];
  approvers: Approvers;
  candidates: Candidate[];
}

const particularsIn = ({ wish, call }: Entry): Particulars => particularsOf(wish.to === 'send' ? wish.facts : call);

function requestOf(entry: Entry): Request | undefined {
  const { wish } = entry;
  if (wish.to === 'end') return undefined;
  const request = wish.to === 'resend' ? wish.standsOn : lastApproval(entry);
  return request?.outcome ? request : undefined;
}

function limitsFor({ limits }: Services, { wish, task, call }: Entry): Limit[] {
  const amount = wish.to === 'send' && wish.facts.amount;
  return amount ? limitsOn(limits, { tenant: task.tenant, tool: call.tool, amount }) : [];
}

const mayUseMandate = ({ wish }: Entry): boolean =>
  wish.to === 'send'
    ? wish.tool.handlers.mandate !== undefined
    : wish.to === 'resend' && Boolean(wish.effect.mandateId);

/** Reads each thing once, however many calls of the list need it. */
function once(): <Value>(name: unknown[], read: () => Promise<Value>) => Promise<Value> {
  const known = new Map<string, Promise<unknown>>();
  return <Value>(name: unknown[], read: () => Promise<Value>) => {
    const id = JSON.stringify(name);
    if (!known.has(id)) known.set(id, read());
    return known.get(id) as Promise<Value>;
  };
}

type Owner = Particulars & { tenant: string };

/** The locks come first, in the order that all claims take them: business keys, payees, limits, and then mandates. */
function lockFor(sql: Sql, services: Services, entries: Entry[], owners: Owner[], payees: Owner[]): Promise<unknown> {
  const limited = entries.flatMap((entry) =>
    limitsFor(services, entry).map(({ max }) => ({ tenant: entry.task.tenant, currency: max.currency })),
  );
  const mandated = entries.filter(mayUseMandate).map(({ task, call }) => ({ tenant: task.tenant, tool: call.tool }));
  return Promise.all([
    lockKeys(sql, owners),
    payees.length > 0 && lockPayees(sql, payees),
    limited.length > 0 && lockLimits(sql, limited),
    mandated.length > 0 && lockMandates(sql, mandated),
  ]);
}

/**
 * With `lock`, `sql` is a transaction that holds the tasks' locks, and all that this reads stays true until it ends.
 * The statements go out together, and run in the order in which they are started here.
 */
export async function loadSnapshot(
  sql: Sql,
  services: Services,
  entries: Entry[],
  { lock }: { lock: boolean },
): Promise<Snapshot> {
  const { limits, approvers } = services;
  const shared = once();
  const listed = entries.map(({ call }) => call.key);
  const owners = entries.map((entry) => ({ ...particularsIn(entry), tenant: entry.task.tenant, key: entry.call.key }));
  const withAccounts = owners.filter(({ account }, index) => account && entries[index]?.wish.to === 'send');
  const locking = lock && lockFor(sql, services, entries, owners, withAccounts);
  const sharing = sharersOf(sql, owners);
  const requestIds = entries.flatMap((entry) => requestOf(entry)?.id ?? []);
  const deciding = requestIds.length > 0 ? countedDecisions(sql, ...requestIds) : [];
  const asked = entries.flatMap(({ task, requests }) => (requests.length > 0 ? task.id : []));
  const judging: string[] | Promise<string[]> = asked.length > 0 ? topicsUnjudged(sql, asked) : [];

  const vouching = withAccounts.length > 0 ? accountRecordsOf(sql, withAccounts) : [];

  async function usageFor(index: number, { task, call }: Entry, limit: Limit): Promise<LimitUsage> {
    const { tenant } = task;
    const line = limitLine(limit, tenant, owners[index] as Particulars);
    const name = JSON.stringify(line);
    // A review leaves each call in its line. Summing what is ahead of each would take quadratic time.
    const assumed = !lock && call.line === name ? limit.max.value : '0';
    const place = call.heldAt ? call.key : '';
    const usages = await shared([tenant, limits.indexOf(limit)], () => usagesOf(sql, limit, tenant, owners));
    const usage = usages[index] as Usage;
    const readAhead = (): Promise<string> => {
      const left = toMinor(limit.max) - usage.spent - usage.reserved;
      const room = fromMinor(left > 0n ? left : 0n, limit.max.currency).value;
      return amountAhead(sql, name, { key: place, except: listed, room });
    };
    const value = lock && limit.whenExceeded === 'wait' ? await shared([line, place], readAhead) : assumed;
    return { ...usage, limit, line, ahead: toMinor({ ...limit.max, value }) };
  }

  async function mandatesFor(entry: Entry, { account = '' }: Particulars): Promise<MandateUsage[]> {
    if (!mayUseMandate(entry)) return [];
    const { task, call, wish } = entry;
    const id = wish.to === 'resend' ? (wish.effect.mandateId ?? undefined) : undefined;
    const filter = { id, tenant: task.tenant, tool: call.tool, all: id !== undefined };
    const found = await shared(['mandates', filter], () => findMandates(sql, filter));
    const usageOfMandate = async (mandate: Mandate): Promise<MandateUsage> => {
      const [ending, used] = await Promise.all([endingOf(sql, services, mandate), usedOf(sql, mandate)]);
      return { mandate, ending, used };
    };
    return Promise.all(
      found
        .filter(({ bounds }) => bounds.requesters.includes(task.subject))
        // A mandate for other accounts can only be named in a request, so nothing more is read of it.
        .map((mandate) =>
          id || mandate.bounds.accounts.includes(account)
            ? shared([mandate.id], () => usageOfMandate(mandate))
            : { mandate, used: [] },
        ),
    );
  }

  async function candidateOf(entry: Entry, index: number): Promise<Candidate> {
    const { task, call, wish } = entry;
    const { tenant } = task;
    const particulars = particularsIn(entry);
    const sends = wish.to === 'send';
    const [repeat, records, usages, undoable, obstacles, signedBefore, mandates, sharers, decisions, unjudged] =
      await Promise.all([
        sends && particulars.businessKey === null ? memoryOfRepeat(sql, tenant, call.tool, call.argsHash) : undefined,
        vouching,
        Promise.all(limitsFor(services, entry).map((limit) => usageFor(index, entry, limit))),
        wish.to === 'end' || !task.undoes || mayUndo(sql, task.undoes, call.key),
        wish.to === 'end' ? undefined : shared([tenant, call.tool], () => obstaclesTo(sql, tenant, call.tool)),
        sends && call.edits ? lastSignedAlongEdits(sql, task.id, call.edits) : undefined,
        mandatesFor(entry, particulars),
        sharing,
        deciding,
        judging,
      ]);
    const shares = (other: Sharer): boolean => keysInCommon(particulars, [other], caselessKey).length > 0;
    const request = requestOf(entry);
    const stored = decisions.filter(({ requestId }) => requestId === request?.id);
    return {
      ...entry,
      ...obstacles,
      particulars,
      minor: particulars.amount ? toMinor(particulars.amount) : 0n,
      repeat,
      accounts: records[withAccounts.findIndex(({ key }) => key === call.key)],
      usages,
      mandates,
      undoable,
      signedBefore,
      sharers: sharers.filter((other) => other.key !== call.key && other.tenant === tenant && shares(other)),
      votes: request ? await votesOf(approvers, request, stored) : [],
      unjudged: unjudged.includes(call.key),
      offered: toolOf(services, task.agent, call.tool) !== undefined,
    };
  }

  const [, ...candidates] = await Promise.all([locking, ...entries.map(candidateOf)]);
  return { limits, approvers, candidates };
}
