// Inside bounds that people signed: which mandate stands in for a call's approval, or which bound it breaks.
import { boundBrokenBy, limitBrokenBy } from '../../protocol/mandate.js';
import { toMinor } from '../../protocol/money.js';
import { untilOf } from '../mandates/force.js';
import { dueAtOf, type Earlier } from './holds.js';
import type { Candidate, MandateUsage, Sending } from './snapshot.js';

const MOST_NAMED = 3;

export interface Cover {
  mandateId?: string;
  /** Why the requester's mandates do not cover the call, for whoever is asked to sign it. */
  outside: string[];
}

function whyOutside(candidate: Candidate<Sending>, usage: MandateUsage, earlier: Earlier): string | undefined {
  const { task, call, particulars, now } = candidate;
  const { mandate, ending, used } = usage;
  const broken = boundBrokenBy(mandate.bounds, { ...particulars, tool: call.tool, requester: task.subject });
  if (broken || !particulars.amount) return `It is outside the mandate ${mandate.id} (${broken}).`;
  if (ending) return `The mandate ${mandate.id} has ended. ${ending.reason}`;
  const dueAt = dueAtOf(candidate);
  if (dueAt >= untilOf(mandate))
    return `It is outside the mandate ${mandate.id} (until: it is not due before that ends).`;
  // Today's spending says little about the day on which a call is due, and it is checked again then.
  const claimed = earlier.underMandates.get(mandate.id) ?? 0n;
  const full = limitBrokenBy(
    mandate.bounds,
    toMinor(particulars.amount),
    dueAt > now ? [] : used.map((sum) => sum + claimed),
  );
  return full && `It is outside the mandate ${mandate.id} (${full}).`;
}

/**
 * A payment goes under one mandate, and is never split. `exception` says why people must sign it whatever the bounds.
 */
export function coverOf(candidate: Candidate<Sending>, earlier: Earlier, exception: string | undefined): Cover {
  const { mandates, particulars } = candidate;
  const ofAccount = mandates.filter(({ mandate }) => mandate.bounds.accounts.includes(particulars.account ?? ''));
  const outside: string[] = [];
  for (const usage of ofAccount.length > 0 ? ofAccount : mandates) {
    const why = whyOutside(candidate, usage, earlier);
    if (why) outside.push(why);
    else if (exception) return { outside: [`The mandate ${usage.mandate.id} does not cover ${exception}.`] };
    else return { mandateId: usage.mandate.id, outside: [] };
  }
  return { outside: outside.slice(0, MOST_NAMED) };
}
