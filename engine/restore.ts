// Mends a ledger that has gone back in time. What comes from outside the ledger may only add doubt or stop money.

import { CountersignError, messageOf } from '../protocol/errors.js';
import { hashOf } from '../protocol/hash.js';
import { checkLabel, taskIdOf } from '../protocol/ids.js';
import type { Money } from '../protocol/money.js';
import { keyedBy, keysOf, type Particulars } from '../protocol/particulars.js';
import { visible } from '../protocol/text.js';
import type { Mark, Send, StopDetails } from '../protocol/witness.js';
import type { Database } from '../store/database.js';
import { listEffects } from '../store/effect-list.js';
import { revoke } from '../store/ending.js';
import { enterRejection, enterStub, enterSubmissionStop, enterTaskStop } from '../store/forgotten.js';
import { enterFreeze } from '../store/freezes.js';
import { endMandate } from '../store/mandates.js';
import { markDeleted, markPaused } from '../store/schedules.js';
import { hasStop, markEntered } from '../store/stops.js';
import { checkBusinessKeys, checkPayee } from './calls/facts.js';
import { rejected } from './calls/state.js';
import { labelOf } from './label.js';
import { sendIn, stopIn } from './witness-records.js';

function stopAgain(database: Database, stop: StopDetails): Promise<unknown> | undefined {
  switch (stop.kind) {
    case 'loss':
    case 'unjudged':
      return undefined;
    case 'freeze':
      return enterFreeze(database, stop);
    case 'revocation':
      return revoke(database, stop.tenant, stop.subject, stop.by ?? undefined, stop.at);
    case 'task':
      return enterTaskStop(database, stop.task, stop.stop);
    case 'submission':
      return enterSubmissionStop(database, stop.task, stop.stop);
    case 'mandate':
      return database.transaction((sql) => endMandate(sql, stop.id, stop.ending));
    case 'rejection':
      return enterRejection(database, stop, rejected(stop.reason));
    case 'schedule':
      return stop.deleted ? markDeleted(database.sql, stop) : markPaused(database.sql, stop, true);
  }
}

/** A send of which nothing is known but these facts. */
function bareSend(key: string, tenant: string, tool: string, facts: Partial<Send>): Send {
  const now = new Date().toISOString();
  return {
    key,
    fence: 1,
    taskId: taskIdOf(tenant, `recovered-${key.slice(0, 12)}`),
    tenant,
    subject: 'recover',
    agent: `call:${tool}`,
    fingerprint: '',
    step: 1,
    tool,
    label: tool,
    argsHash: '',
    businessKey: null,
    amount: null,
    payee: null,
    undoes: null,
    sentAt: now,
    quietAt: now,
    ...facts,
  };
}

/** A mark that the ledger lacks, with all that its signal said. */
export interface Lost extends Mark {
  said: unknown;
}

export interface Entered {
  sends: Send[];
  stops: StopDetails[];
  /** The marks whose records made no sense. Such a send is a doubt all the same. */
  unreadable: Mark[];
}

/**
 * Enters the lost records, oldest first. The sends go in before the stops, so that no stop calls a payment not made.
 */
export async function enterLost(database: Database, lost: Lost[]): Promise<Entered> {
  const sends = new Map<string, Send>();
  const stops: StopDetails[] = [];
  const unreadable: Mark[] = [];
  for (const { said, ...mark } of lost.filter(({ isStop }) => !isStop)) {
    const known = sendIn(mark, said);
    if (!known) unreadable.push(mark);
    const send = known ?? { ...(sends.get(mark.key) ?? bareSend(mark.key, 'unknown', 'unknown', {})), ...mark };
    if (await enterStub(database, send)) sends.set(send.key, send);
  }
  for (const { said, ...mark } of lost.filter(({ isStop }) => isStop)) {
    if (!(await hasStop(database.sql, mark))) {
      const stop = stopIn(mark, said);
      if (stop) {
        await stopAgain(database, stop);
        stops.push(stop);
      } else unreadable.push(mark);
    }
    await markEntered(database.sql, mark);
  }
  return { sends: [...sends.values()], stops, unreadable };
}

/** A payment that a person has found on a statement. */
interface Found {
  tenant: string;
  tool: string;
  businessKey: string | string[];
  amount: Money;
  payee?: string;
  payeeId?: string;
  account?: string;
  /** The reference as the bank has it, so that `reconcile` matches the payment. */
  reference?: string;
}

const invalid = (message: string): Error => new CountersignError('invalid_input', `${message} Nothing was entered.`);

/** Checks a found payment by the rules for what a tool gives, so that the ledger compares like with like. */
function particularsIn({ businessKey, amount, payee, payeeId, account }: Found): Particulars {
  const checked = <Value>(what: string, check: () => Value): Value => {
    try {
      return check();
    } catch (error) {
      throw invalid(`${what}: ${messageOf(error)}.`);
    }
  };
  const keys = checked('The business key', () => checkBusinessKeys(businessKey));
  if (keys.some((key) => visible(key) !== key)) throw invalid('A business key holds an invisible character.');
  if (payee !== undefined) checkLabel('payee', payee);
  const given = (payeeId ?? account) === undefined ? payee : { id: payeeId, name: payee, account };
  return { ...keyedBy(keys), amount, ...checked('The payee', () => checkPayee(given)) };
}

/** Enters a found payment as unknown, for an operator to sign as applied. From now on it holds its business keys. */
export async function enterFound(database: Database, found: Found): Promise<Send> {
  const { tenant, tool, amount, reference = '' } = found;
  checkLabel('tool', tool);
  const particulars = particularsIn(found);
  if (!/^([\da-f]{32})?$/i.test(reference)) throw invalid('A reference is 32 hex digits.');

  const keys = keysOf(particulars);
  const hash = hashOf([tenant, ...keys.toSorted(), amount]);
  const key = reference.toLowerCase() + hash.slice(reference.length);
  let [known] = await listEffects(database.sql, { key: key.slice(0, 32) });
  for (const businessKey of reference ? [] : keys)
    known ??= (await listEffects(database.sql, { tenant, businessKey, state: 'applied' }))[0];
  if (known)
    throw new CountersignError(
      'conflict',
      `The ledger has it already, as ${known.key.slice(0, 12)} of ${known.taskId}.`,
    );
  const label = labelOf(tool, { businessKey: particulars.businessKey }, amount);
  const send = bareSend(key, tenant, tool, { ...particulars, label });
  await enterStub(database, send);
  return send;
}
