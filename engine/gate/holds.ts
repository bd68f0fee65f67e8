// The limits that a call does not fit, and every reason not to send it yet.
import { formatMoney, fromMinor, toMinor } from '../../protocol/money.js';
import { describeLimit, type Limit } from '../../protocol/money-limits.js';
import { samePayee } from '../../protocol/particulars.js';
import { excerpt } from '../../protocol/text.js';
import type { Freeze } from '../../store/freezes.js';
import { lastApproval } from '../calls/state.js';
import type { Line } from '../holds/lines.js';
import type { Candidate, LimitUsage, Sending } from './snapshot.js';
import type { Holding } from './verdict.js';

export interface Excess {
  limit: Limit;
  line: Line;
  message: string;
  /** The call would fit but for the reservations of effects in doubt. */
  byDoubts: boolean;
}

/** What the gate has made of the calls before this one in its list. */
export interface Earlier {
  claimed: Candidate[];
  held: Candidate[];
  probed: Candidate[];
  /** What has been claimed under each mandate, in minor units. */
  underMandates: Map<string, bigint>;
}

/** Signers saw a date, so a tool that now names an earlier one does not bring it forward. */
export function dueAtOf(candidate: Candidate<Sending>): Date {
  const signed = Date.parse(lastApproval(candidate)?.body.dueAt ?? '') || 0;
  return new Date(Math.max(candidate.wish.facts.dueAt?.getTime() ?? 0, signed) - candidate.call.skippedMs);
}

function sumOf(others: Candidate[], { task, particulars }: Candidate, { limit }: LimitUsage): bigint {
  const counts = (other: Candidate): boolean =>
    other.task.tenant === task.tenant &&
    other.usages.some((usage) => usage.limit === limit) &&
    (!limit.by || samePayee(other.particulars, particulars));
  return others.filter(counts).reduce((sum, other) => sum + other.minor, 0n);
}

/** A call under a limit that waits must also leave room for those ahead of it. */
export function excessesOf(candidate: Candidate<Sending>, earlier: Earlier): Excess[] {
  const own = candidate.minor;
  // Today's spending says little about the day on which a signed call is due, and must not void its signatures.
  const early = lastApproval(candidate)?.outcome === 'approve' && dueAtOf(candidate) > candidate.now;
  return candidate.usages.flatMap((usage) => {
    const { limit, line, spent, reserved } = usage;
    const money = (minor: bigint): string => formatMoney(fromMinor(minor, limit.max.currency));
    const max = toMinor(limit.max);
    const used = spent + reserved + sumOf(earlier.claimed, candidate, usage);
    const ahead = limit.whenExceeded === 'wait' ? usage.ahead + sumOf(earlier.held, candidate, usage) : 0n;
    if ((early ? own : used + ahead + own) <= max) return [];
    const queued = ahead > 0n ? `, and at least ${money(ahead)} waits ahead of it` : '';
    const message = `${money(own)} would exceed ${describeLimit(limit)}: ${money(used)} is already used${queued}.`;
    return { limit, line, message, byDoubts: spent + own <= max };
  });
}

export function frozenBy({ id, reason }: Freeze, { task, call }: Candidate): Holding {
  const detail = `Payments are frozen (${excerpt(reason)}). An operator ends that with \`countersign unfreeze ${id}\`.`;
  return { line: ['frozen', task.tenant, call.tool], detail };
}

/** The hold on a first send that has its signatures, if there is one. */
export function holdOn(
  candidate: Candidate<Sending>,
  excesses: Excess[],
  earlier: Earlier,
): { holding?: Holding; probe?: boolean } {
  const { task, now, freeze, breaker } = candidate;
  const { tool } = candidate.wish;
  if (freeze) return { holding: frozenBy(freeze, candidate) };

  const until = dueAtOf(candidate);
  const notDue = `It is not due until ${until.toISOString()}.`;
  if (until > now) return { holding: { line: ['not_before', task.tenant, tool.name], detail: notDue, until } };

  const waiting = excesses.find(({ limit }) => limit.whenExceeded === 'wait');
  if (waiting) return { holding: { line: waiting.line, detail: `${waiting.message} It is sent when there is room.` } };

  if (!breaker || breaker.unknowns < tool.breaker) return {};
  const taken = earlier.probed.some((other) => other.task.tenant === task.tenant && other.call.tool === tool.name);
  const probe = breaker.probeAt <= now && !taken;
  // The doubts that opened the breaker may be what fills a limit, so a call that it would refuse stays held.
  const crowdedOut = excesses.some(({ limit, byDoubts }) => limit.whenExceeded === 'refuse' && byDoubts);
  if (probe && !crowdedOut) return { probe };
  const detail = `The last ${breaker.unknowns} sends of ${tool.name} all ended unknown. One call is let through now and then, and all go on at the provider's first definite answer.`;
  return { holding: { line: ['breaker', task.tenant, tool.name], detail }, probe };
}
