// Pure functions that say what may be done about a send whose outcome nobody knows. `recovery.ts` carries that out.
import { backoff } from '../../protocol/duration.js';
import { particularsOf } from '../../protocol/particulars.js';
import { OPERATOR } from '../../protocol/request.js';
import type { CallRows } from '../../store/call-rows.js';
import type { LedgerRow, Resend, Terms } from '../../store/ledger.js';
import type { Asking } from '../../store/requests.js';
import type { Tool } from '../../tool-registry/catalog.js';
import type { Verdict } from '../gate/verdict.js';
import { lastApproval } from './state.js';

/** What a lookup said, if the tool has one and it did not find the effect. */
export type Finding = 'absent' | 'inconclusive' | undefined;

interface Doubt {
  effect: Pick<LedgerRow, 'firstSentAt' | 'quietAt' | 'resendRefused'>;
  tool: Pick<Tool, 'timeoutMs' | 'landsWithinMs' | 'pollForMs'>;
  terms: Terms;
  finding: Finding;
  /** The database's clock from before the lookup began. */
  now: Date;
  /** The task was stopped, or has ended. */
  stopped: boolean;
}

export type Plan =
  { next: 'resend'; resend: Resend } | { next: 'not_applied' } | { next: 'wait'; afterMs: number } | { next: 'ask' };

// A lookup that fails once is no reason to wake a person.
const LOOKUP_GRACE_MS = 10_000;
const MIN_IDLE_LOOKUP_MS = 30_000;

/** A deploy can add `recovery`, but not to a request that has gone out without a key. So the weaker terms hold. */
export function termsOf({ resendWithinMs = 0, handlers, settlement }: Tool, earlier?: Terms): Terms {
  return {
    // JSON has no infinity.
    resendWithinMs: Math.min(resendWithinMs, earlier?.resendWithinMs ?? Number.MAX_SAFE_INTEGER),
    lookup: handlers.recovery?.lookup !== undefined && (earlier?.lookup ?? true),
    settlement: settlement ?? earlier?.settlement,
  };
}

/** The last moment for a resend: a tenth of the window is kept back for clocks, and the resend must land inside it. */
function resendDeadline({ effect, tool, terms }: Doubt): number {
  if (terms.resendWithinMs === 0) return -Infinity;
  const lastsMs = tool.timeoutMs + tool.landsWithinMs;
  return effect.firstSentAt.getTime() + Math.min(terms.resendWithinMs * 0.9 - lastsMs, tool.pollForMs);
}

export function planRecovery(doubt: Doubt): Plan {
  const { effect, tool, terms } = doubt;
  const finding = terms.lookup ? doubt.finding : undefined;
  const now = doubt.now.getTime();
  const waitedMs = now - effect.firstSentAt.getTime();
  const untilQuietMs = effect.quietAt.getTime() - now;
  const quietInMs = tool.timeoutMs + tool.landsWithinMs;
  const wanted = !doubt.stopped && !effect.resendRefused && waitedMs < tool.pollForMs;

  if (finding === 'absent' && untilQuietMs <= 0) {
    return wanted ? { next: 'resend', resend: { quietInMs, absentBy: 'lookup' } } : { next: 'not_applied' };
  }
  const deadline = resendDeadline(doubt);
  if (wanted && now < deadline) return { next: 'resend', resend: { quietInMs, until: new Date(deadline) } };
  if (finding === 'absent') return { next: 'wait', afterMs: Math.min(backoff(waitedMs), untilQuietMs) };
  if (finding === 'inconclusive' && untilQuietMs + LOOKUP_GRACE_MS > 0)
    return { next: 'wait', afterMs: backoff(waitedMs) };
  return { next: 'ask' };
}

/** The wait between the lookups of a doubt that people or a freeze hold up. */
export const idleLookupMs = ({ firstSentAt }: Doubt['effect'], now: Date): number =>
  Math.max(backoff(now.getTime() - firstSentAt.getTime()), MIN_IDLE_LOOKUP_MS);

export interface Puzzle {
  /** Why the tool's own recovery cannot resolve the doubt. */
  because?: string;
  /** How the tool differs from the one that made the send. Once it differs, nothing can be sent again. */
  changed?: string;
  /** Lookups go on while people are asked, because a provider may recover or a deploy be rolled back. */
  keepLooking: boolean;
}

/** What any request about an effect shows of it, and who has edited its call and so cannot sign. */
export function aboutEffect(rows: Pick<CallRows, 'call' | 'requests'>, effect: LedgerRow): Partial<Asking> {
  const { tool, args, preview, fence } = effect;
  const { definition, amount } = rows.call;
  const editors = lastApproval(rows)?.body.editors;
  return {
    tool,
    args,
    preview,
    fence,
    definition,
    ...particularsOf({ ...effect, amount }),
    ...(editors && { editors }),
  };
}

/** Hands a doubt to people. A verdict that could make the effect happen twice needs the signers of the first send. */
export function askAboutDoubt(
  rows: CallRows,
  effect: LedgerRow,
  { because, changed, keepLooking }: Puzzle,
): Extract<Verdict, { next: 'ask' }> {
  const rules = effect.rules ?? OPERATOR;
  const detail = [
    `Nobody knows whether this happened. Check with the provider, under the key ${effect.key}.`,
    effect.lastError,
    because,
  ];
  const asking: Asking = {
    ...aboutEffect(rows, effect),
    kind: 'unknown_outcome',
    detail: detail.filter(Boolean).join(' '),
    policy: {
      applied: OPERATOR,
      not_applied: rules,
      ...(!changed && !effect.stub && { retry: rules }),
      abort: OPERATOR,
    },
    notBefore: effect.quietAt.toISOString(),
    warnings: changed ? [changed] : [],
  };
  return { next: 'ask', asking, ...(keepLooking && { lookAgainInMs: idleLookupMs(effect, rows.now) }) };
}
