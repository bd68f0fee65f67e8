// A held call may sleep for weeks. Whatever voids its signatures must reach its signers now, and not on its due date.
import { particularsOf } from '../../protocol/particulars.js';
import { type CallRows, loadCalls } from '../../store/call-rows.js';
import { heldCalls } from '../../store/holds.js';
import { nudge } from '../../store/nudges.js';
import { hasScopes } from '../../tool-registry/catalog.js';
import { policyFor } from '../calls/facts.js';
import { unusedApproval } from '../calls/state.js';
import { type Services, toolOf } from '../services.js';
import { decide } from './decide.js';
import { policyOfRequest } from './signatures.js';
import { type Entry, loadSnapshot } from './snapshot.js';

const PAGE_SIZE = 100;

/** The call as it was signed, or `wake` if only its own worker can tell. Undefined if it has no signatures to lose. */
async function asSigned(services: Services, rows: CallRows, deployed: boolean): Promise<Entry | 'wake' | undefined> {
  const approval = unusedApproval(rows);
  const tool = toolOf(services, rows.task.agent, rows.call.tool);
  if (!approval || !tool) return undefined;
  const { body } = approval;
  if (!hasScopes(tool, rows.task.scopes)) return 'wake';
  // A policy that is a function changes only with a deploy, and runs only on its tool's queue.
  const asks = deployed && tool.signing === undefined;
  if (asks && tool.queue) return 'wake';
  const job = { ...rows, services, tool, dispatchedAt: rows.now };
  const known = tool.signing === undefined ? policyOfRequest(approval) : tool.signing;
  const signing = asks ? await policyFor(job, body.preview).catch(() => undefined) : known;
  if (signing === undefined) return 'wake';
  const facts = { ...particularsOf(body), preview: body.preview, signing, warnings: [], dueAt: undefined };
  return { ...rows, wish: { to: 'send', tool, facts } };
}

/**
 * Puts each held call to the gate with the facts that were signed, writes no verdict, and wakes those that would no
 * longer be held. `deployed` is true on a worker's first round, when the config may be new.
 */
export async function reviewHeldCalls(services: Services, deployed: boolean): Promise<void> {
  const { sql } = services.database;
  for (let page = await heldCalls(sql, '', PAGE_SIZE); page.length > 0; ) {
    const entries: Entry[] = [];
    for (const rows of await loadCalls(sql, page)) {
      const entry = await asSigned(services, rows, deployed);
      if (entry === 'wake') await nudge(sql, rows.task.id, 'recheck');
      else if (entry) entries.push(entry);
    }
    const verdicts = entries.length > 0 ? decide(await loadSnapshot(sql, services, entries, { lock: false })) : [];
    for (const [index, { task }] of entries.entries()) {
      const next = verdicts[index]?.next;
      if (next === 'ask' || next === 'refuse' || next === 'replay') await nudge(sql, task.id, 'recheck');
    }
    page = page.length < PAGE_SIZE ? [] : await heldCalls(sql, page.at(-1)?.key ?? '', PAGE_SIZE);
  }
}
