// What follows once a verdict has all its signatures: the request closes, and its call or the ledger changes.
import { excerpt } from '../../protocol/text.js';
import { type Finishing, finishCall, finishCalls } from '../../store/calls.js';
import type { Sql } from '../../store/database.js';
import { recordApplied, recordNotApplied, recordReleased } from '../../store/outcomes.js';
import { closeRequest, closeRequests, overturnApproval, type Request } from '../../store/requests.js';
import type { Locked } from '../../store/tasks.js';
import { rejected } from '../calls/state.js';
import { grantMandate } from '../mandates/grant.js';
import type { Services } from '../services.js';
import { failTask } from '../settlement/undo.js';
import type { Vote } from './state.js';

export interface Carried {
  locked: Locked;
  request: Request;
  vote: Vote;
}

/** The result that a verdict gives its call at once. */
function resultOf({ request: { kind, topic }, vote: { decision } }: Carried): Finishing[] {
  const { verdict, reason, result = null } = decision;
  if (verdict === 'answer') return [{ key: topic, result: { status: 'ok', data: result } }];
  return verdict === 'reject' && kind !== 'release' ? [{ key: topic, result: rejected(reason) }] : [];
}

/** What a verdict changes beyond its request and its call. */
async function changeLedger(
  services: Services,
  { locked, request, vote: { signer, decision } }: Carried,
): Promise<void> {
  const { kind, topic, body } = request;
  const { verdict, reason, result = null } = decision;
  const attempt = { key: topic, fence: body.fence ?? 0 };
  const because = reason ? `: ${excerpt(reason)}` : '.';
  switch (verdict) {
    case 'approve':
      if (body.mandate) return grantMandate(locked, request, body.mandate);
      // A call's approval changes nothing yet, and neither does a retry: the claim checks each again.
      return kind === 'release' ? recordReleased(locked, topic, reason) : undefined;
    case 'retry':
    case 'edit':
    case 'reject':
    case 'answer':
      return;
    case 'applied':
      return recordApplied(locked, attempt, 'person', { status: 'ok', data: result });
    case 'not_applied':
      return recordNotApplied(
        locked,
        attempt,
        'person',
        `${signer.name} confirmed that this was not carried out${because}`,
      );
    case 'abort':
      return failTask(locked, services, { code: 'aborted', message: `${signer.name} aborted the task${because}` });
  }
}

async function overturn({ locked, request, vote: { decision } }: Carried): Promise<void> {
  await finishCall(locked.sql, request.topic, rejected(decision.reason));
  await overturnApproval(locked, request, decision.reason);
  await closeRequest(locked, request.topic, { outcome: 'void', unannounced: true });
}

/** Closes requests, and makes the changes that their verdicts make at once. */
export async function carryOut(sql: Sql, services: Services, all: Carried[]): Promise<void> {
  const open = all.filter(({ request }) => request.outcome === null);
  const closings = open.map(({ locked: { task }, request: { topic }, vote: { decision } }) => ({
    task,
    topic,
    outcome: decision.verdict,
    reason: decision.reason,
  }));
  const results = open.flatMap(resultOf);
  if (closings.length > 0) await closeRequests(sql, closings);
  if (results.length > 0) await finishCalls(sql, results);
  for (const each of all) await (each.request.outcome === null ? changeLedger(services, each) : overturn(each));
}
