import { limits } from '../protocol/limits.js';
import type { Proof } from '../protocol/merkle.js';
import type { Receipt, Verdict } from '../protocol/request.js';
import { columnsOf, json, type Sql } from './database.js';

export interface CountedDecision {
  requestId: string;
  /** The decision's own signature, or that of its list. */
  jws: string;
  /** For an entry of a list, the proof that the list holds it. */
  proof: Proof | null;
  nonce: string;
  subject: string;
  name: string;
  verdict: Verdict;
  /** When the decision was judged, which is the only date that a signature has. */
  countedAt: Date;
}

/** Oldest first. */
export function countedDecisions(sql: Sql, ...requestIds: string[]): Promise<CountedDecision[]> {
  return sql<CountedDecision>`
    select request_id, jws_of(decisions) as jws, proof_of(decisions) as proof, nonce, subject, name, verdict,
      created_at as counted_at
    from decisions where request_id = any(${requestIds}) and counted order by id`;
}

/** A decision has a signature of its own, or else a list. */
interface Judged {
  taskId: string;
  jws: string | null;
  listId: string | null;
  receipt: Receipt;
}

export interface Counted extends Judged, Pick<CountedDecision, 'requestId' | 'proof' | 'verdict'> {}

/** What the decisions under one signature share. */
interface Signing extends Pick<CountedDecision, 'nonce' | 'subject' | 'name' | 'countedAt'> {
  /** Kept so that an audit can check the signature after the key has left the config. */
  publicKey: string;
}

export async function recordDecisions(sql: Sql, signing: Signing, decisions: Counted[]): Promise<void> {
  const { nonce, subject, name, publicKey, countedAt } = signing;
  const column = columnsOf(decisions);
  const proofs = column('proof');
  await sql`
    insert into decisions (task_id, request_id, jws, list_id, place, path, verdict, receipt, counted, nonce, subject, name,
      public_key, created_at)
    select task_id, request_id, jws, list_id, place, decode(path, 'hex'), verdict, receipt, true, ${nonce}, ${subject}, ${name},
      ${publicKey}, ${countedAt}
    from unnest(${column('taskId')}::text[], ${column('requestId')}::text[], ${column('jws')}::text[],
      ${column('listId')}::uuid[], ${proofs.map((proof) => proof?.place)}::int[], ${proofs.map((proof) => proof?.path)}::text[],
      ${column('verdict')}::text[], ${column('receipt').map(json)}::json[]
    ) as given (task_id, request_id, jws, list_id, place, path, verdict, receipt)`;
}

/** Counts every refusal and keeps a task's first ones, so that a flood of decisions cannot fill the database. */
export async function recordRefusals(sql: Sql, refusals: Judged[]): Promise<void> {
  const column = columnsOf(refusals);
  await sql`
    with given as (
      select *, row_number() over (partition by task_id) as nth, count(*) over (partition by task_id) as added
      from unnest(${column('taskId')}::text[], ${column('jws')}::text[], ${column('listId')}::uuid[],
        ${column('receipt').map(json)}::json[]) as given (task_id, jws, list_id, receipt)
    ), counted as (
      update tasks set refused_decisions = refused_decisions + added from given
      where id = any(${column('taskId')}) and id = task_id and nth = 1 returning task_id, refused_decisions - added as before
    )
    insert into decisions (task_id, jws, list_id, counted, receipt)
    select task_id, jws, list_id, false, receipt from given join counted using (task_id)
    where before + nth <= ${limits.refusalsKeptPerTask}`;
}
