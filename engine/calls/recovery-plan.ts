import { backoff } from '../../protocol/duration.js';
import type { LedgerRow, Resend, Terms } from '../../store/ledger.js';
import type { Tool } from '../../tool-registry/catalog.js';

/** What a lookup said, if the tool has one and it did not find the effect. */
export type Finding = 'absent' | 'inconclusive' | undefined;

export interface Doubt {
  effect: Pick<LedgerRow, 'firstSentAt' | 'quietAt' | 'resendRefused'>;
  tool: Pick<Tool, 'timeoutMs' | 'settleMs' | 'pollForMs'>;
  terms: Terms;
  finding: Finding;
  /** The database's clock from before the lookup began. */
  now: Date;
  /** The task was cancelled, aborted or revoked. */
  stopped: boolean;
}

type Plan =
  { next: 'resend'; resend: Resend } | { next: 'not_applied' } | { next: 'wait'; afterMs: number } | { next: 'ask' };

// A lookup that fails once is no reason to wake a person.
const LOOKUP_GRACE_MS = 10_000;

/** A deploy can add `recovery`, but not to a request that has gone out without a key. So the weaker terms hold. */
export function termsOf({ resendWithinMs = 0, handlers }: Tool, earlier?: Terms): Terms {
  return {
    // JSON has no infinity.
    resendWithinMs: Math.min(resendWithinMs, earlier?.resendWithinMs ?? Number.MAX_SAFE_INTEGER),
    lookup: handlers.recovery?.lookup !== undefined && (earlier?.lookup ?? true),
  };
}

/** The last moment for a resend: a tenth of the window is kept back for clocks, and the resend must land inside it. */
function resendDeadline({ effect, tool, terms }: Doubt): number {
  if (terms.resendWithinMs === 0) return -Infinity;
  const lastsMs = tool.timeoutMs + tool.settleMs;
  return effect.firstSentAt.getTime() + Math.min(terms.resendWithinMs * 0.9 - lastsMs, tool.pollForMs);
}

/** What to do about an effect whose outcome is unknown. */
export function planRecovery(doubt: Doubt): Plan {
  const { effect, tool, terms } = doubt;
  const finding = terms.lookup ? doubt.finding : undefined;
  const now = doubt.now.getTime();
  const waitedMs = now - effect.firstSentAt.getTime();
  const untilQuietMs = effect.quietAt.getTime() - now;
  const quietInMs = tool.timeoutMs + tool.settleMs;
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
