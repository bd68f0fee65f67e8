import { limits } from '../protocol/limits.js';
import type { Receipt, Verdict } from '../protocol/request.js';
import { json, type Sql } from './database.js';

export interface CountedDecision {
  requestId: string;
  jws: string;
  nonce: string;
  subject: string;
  name: string;
  /** Kept so that an audit can check the signature after the key has left the config. */
  publicKey: string;
  verdict: Verdict;
  receipt: Receipt;
  /** When it was judged, which is the only date that a signature has. */
  countedAt: Date;
}

/** Oldest first. */
export function countedDecisions(sql: Sql, ...requestIds: string[]): Promise<CountedDecision[]> {
  return sql<CountedDecision>`
    select request_id, jws, nonce, subject, name, public_key, verdict, receipt, created_at as counted_at
    from decisions where request_id = any(${requestIds}) and counted order by id`;
}

export async function recordDecision(sql: Sql, taskId: string, decision: CountedDecision): Promise<void> {
  const { requestId, jws, nonce, subject, name, publicKey, verdict, receipt, countedAt } = decision;
  await sql`
    insert into decisions (task_id, request_id, jws, counted, receipt, nonce, subject, name, public_key, verdict,
      created_at)
    values (${taskId}, ${requestId}, ${jws}, true, ${json(receipt)}, ${nonce}, ${subject}, ${name}, ${publicKey},
      ${verdict}, ${countedAt})`;
}

/** Counts every refusal and keeps a task's first ones, so that a flood of decisions cannot fill the database. */
export async function recordRefusal(sql: Sql, taskId: string, jws: string, receipt: Receipt): Promise<void> {
  await sql`
    with counted as (
      update tasks set refused_decisions = refused_decisions + 1 where id = ${taskId} returning refused_decisions
    )
    insert into decisions (task_id, jws, counted, receipt)
    select ${taskId}, ${jws}, false, ${json(receipt)} from counted where refused_decisions <= ${limits.refusalsKeptPerTask}`;
}
