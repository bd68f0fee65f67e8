// What is done about a ledger that has gone back in time. All that comes from outside it may only add doubt.
import { z } from 'zod';
import { CountersignError } from '../protocol/errors.js';
import { hashOf } from '../protocol/hash.js';
import { belongsTo, checkLabel, taskIdOf } from '../protocol/ids.js';
import { limits } from '../protocol/limits.js';
import { type Money, toMoney } from '../protocol/money.js';
import { normalName } from '../protocol/names.js';
import { visible } from '../protocol/text.js';
import type { Mark, Send } from '../protocol/witness.js';
import type { Database } from '../store/database.js';
import { listEffects } from '../store/effect-list.js';
import { freezeForLoss } from '../store/freezes.js';
import { enterStub, missingFrom, unrecoveredLoss } from '../store/losses.js';
import { labelOf } from './label.js';

/** Whether the ledger lacks sends that `recover` has yet to enter. If that is news, this freezes the deployment. */
export async function isBehind(database: Database, marks: Mark[]): Promise<boolean> {
  if ((await missingFrom(database.sql, marks)).length > 0) await freezeForLoss(database, marks);
  return (await unrecoveredLoss(database.sql)) !== undefined;
}

const text = z
  .string()
  .max(1000)
  .refine((value) => !value.includes('\0'));
const time = z.iso.datetime();
const money = z.custom<Money>((value) => {
  try {
    return toMoney(value as Money) !== undefined;
  } catch {
    return false;
  }
});

const details = z
  .object({
    ...{ taskId: text, tenant: text, subject: text, agent: text, fingerprint: text, step: z.int32().min(1) },
    ...{ tool: text, label: text, argsHash: text, businessKey: text.nullable(), payee: text.nullable() },
    ...{ amount: money.nullable(), undoes: text.nullable(), sentAt: time, quietAt: time },
    ...{
      businessKeys: z.array(text).max(limits.businessKeys).nullish(),
      payeeId: text.nullish(),
      account: text.nullish(),
    },
  })
  .refine(({ taskId, tenant }) => tenant.isWellFormed() && belongsTo(taskId, tenant));

/** A send of which nothing is known but these facts. */
function bareSend(key: string, tenant: string, tool: string, facts: Partial<Send>): Send {
  const now = new Date().toISOString();
  return {
    ...{ key, fence: 1, taskId: taskIdOf(tenant, `recovered-${key.slice(0, 12)}`), tenant, subject: 'recover' },
    ...{ agent: `call:${tool}`, fingerprint: '', step: 1, tool, label: tool, argsHash: '', businessKey: null },
    ...{ amount: null, payee: null, undoes: null, sentAt: now, quietAt: now, ...facts },
  };
}

/** The send behind a claim, from what its signal said. One whose details make no sense is entered all the same. */
export function sendBehind(mark: Mark, said: unknown): Send {
  const own = [said].flat().find((each) => (each as Mark | null)?.key === mark.key);
  return { ...(details.safeParse(own).data ?? bareSend(mark.key, 'unknown', 'unknown', {})), ...mark };
}

/** A payment that a person has found on a statement. */
interface Found {
  tenant: string;
  tool: string;
  businessKey: string;
  amount: Money;
  payee?: string;
  /** As the bank has it, so that `reconcile` matches it. */
  reference?: string;
}

/** Enters it as unknown, for an operator to sign as applied. From now on it holds its business key. */
export async function enterFound(database: Database, found: Found): Promise<Send> {
  const { tenant, tool, businessKey, amount, payee = null, reference = '' } = found;
  const invalid = (message: string): Error => new CountersignError('invalid_input', `${message} Nothing was entered.`);
  checkLabel('tool', tool);
  if (payee !== null) checkLabel('payee', payee);
  if (!normalName(businessKey) || visible(businessKey) !== businessKey || businessKey.length > limits.businessKeyBytes)
    throw invalid('The business key is empty, too long, or holds an invisible character.');
  if (!/^([\da-f]{32})?$/i.test(reference)) throw invalid('A reference is 32 hex digits.');

  const hash = hashOf([tenant, businessKey, amount]);
  const key = reference.toLowerCase() + hash.slice(reference.length);
  const [known] = [
    ...(await listEffects(database.sql, { key: key.slice(0, 32) })),
    ...(reference ? [] : await listEffects(database.sql, { tenant, businessKey, state: 'applied' })),
  ];
  if (known)
    throw new CountersignError(
      'conflict',
      `The ledger has it already, as ${known.key.slice(0, 12)} of ${known.taskId}.`,
    );
  const label = labelOf(tool, { businessKey }, amount);
  const send = bareSend(key, tenant, tool, { businessKey, amount, payee, label });
  await enterStub(database, send);
  return send;
}
