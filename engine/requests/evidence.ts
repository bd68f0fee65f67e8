// What a delivery proves that somebody signed. Whether that counts is for the judge.

import { verifyDecision, verifyList } from '../../auth/decision.js';
import { decisionIn, type ListDecision, type ListEntry, totalsOf, treeOver } from '../../protocol/decision.js';
import { type Proof, proofOf, rootOf, type Tree } from '../../protocol/merkle.js';
import type { Sql } from '../../store/database.js';
import { readList } from '../../store/decision-lists.js';
import type { Unjudged } from '../../store/deliveries.js';
import type { Services } from '../services.js';
import type { Vote } from './state.js';

export interface Signed extends Vote {
  listed?: { tenant: string; entry: ListEntry; proof: Proof };
}

interface OpenList {
  jws: string;
  entries: ListEntry[];
  tree: Tree;
  totals: string;
}

/** Lists can be cached, because a list's entries never change and its ID is never used again. */
const opened = new Map<string, OpenList>();

const totalsText = (totals: ListDecision['totals']): string =>
  JSON.stringify(totals.map(({ value, currency, requests }) => [value, currency, requests]));

/** Works out a list's tree and totals from its entries. Undefined once every entry is judged. */
export async function openList(sql: Sql, id: string): Promise<OpenList | undefined> {
  const list = opened.has(id) ? undefined : await readList(sql, id);
  if (list) opened.set(id, { ...list, tree: treeOver(list.entries), totals: totalsText(totalsOf(list.entries)) });
  return opened.get(id);
}

export function forgetListsBut(ids: string[]): void {
  for (const id of opened.keys()) if (!ids.includes(id)) opened.delete(id);
}

function whyNotAsSigned({ entries, tree, totals }: OpenList, signed: ListDecision): string | undefined {
  if (entries.length !== signed.count || rootOf(tree) !== signed.root)
    return 'The list is not the one that was signed.';
  return totals === totalsText(signed.totals) ? undefined : 'The totals that were signed are not those of the list.';
}

/** Verifies one decision, or some entries of one list. A problem with the list refuses all of those entries. */
export async function evidenceOf(
  { database, approvers }: Services,
  deliveries: Unjudged[],
): Promise<Signed[] | { problem: string }> {
  const { jws, listId } = deliveries[0] as Unjudged;
  if (listId === null) {
    const vote = await verifyDecision(jws ?? '', approvers);
    return 'problem' in vote ? vote : [vote];
  }
  const list = await openList(database.sql, listId);
  if (!list) return { problem: 'The list is gone.' };
  const verified = await verifyList(list.jws, approvers);
  if ('problem' in verified) return verified;
  const { decision, signer } = verified;
  const problem = whyNotAsSigned(list, decision);
  if (problem) return { problem };
  return deliveries.map(({ place }) => {
    const entry = list.entries[place ?? 0] as ListEntry;
    const listed = { tenant: decision.tenant, entry, proof: proofOf(list.tree, place ?? 0) };
    return { signer, decision: decisionIn(decision, entry), listed };
  });
}
