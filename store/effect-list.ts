import { fromMinor, type Money } from '../protocol/money.js';
import type { LedgerState } from '../protocol/task.js';
import type { Sql } from './database.js';

export interface EffectFilter {
  /** The start of a key, in hex. */
  key?: string;
  tenant?: string;
  task?: string;
  state?: LedgerState;
  tool?: string;
  businessKey?: string;
  since?: Date;
  limit: number;
}

export interface ListedEffect {
  key: string;
  taskId: string;
  tenant: string;
  tool: string;
  businessKey: string | null;
  status: LedgerState;
  amount: Money | null;
  payee: string | null;
  /** It turned out to be applied after its business key had been freed. */
  contradicted: boolean;
  lastError: string | null;
  firstSentAt: Date;
}

/** The ledger, newest first. The planner drops each filter that is absent, and has an index for each of the rest. */
export async function listEffects(sql: Sql, filter: EffectFilter): Promise<ListedEffect[]> {
  const { key, tenant, task, state, tool, businessKey, since, limit } = filter;
  const rows = await sql<Omit<ListedEffect, 'amount'> & { currency: string | null; amountMinor: string | null }>`
    select key, task_id, tenant, tool, business_key, state as status, currency, amount_minor, payee, contradicted,
      last_error, first_sent_at
    from effects
    where (${key}::text is null or key between ${key} and ${key?.padEnd(64, 'f')})
      and (${tenant}::text is null or tenant = ${tenant})
      and (${task}::text is null or task_id = ${task})
      and (${state}::text is null or state = ${state})
      and (${tool}::text is null or tool = ${tool})
      and (${businessKey}::text is null or business_key = ${businessKey})
      and (${since}::timestamptz is null or first_sent_at >= ${since})
    order by first_sent_at desc limit ${limit}`;
  return rows.map(({ currency, amountMinor, ...effect }) => ({
    ...effect,
    amount: currency && amountMinor ? fromMinor(BigInt(amountMinor), currency) : null,
  }));
}
