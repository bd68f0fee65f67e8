// Whether a payment that nobody signed lies inside bounds that people did sign.
import { fillsSeats } from '../auth/quorum.js';
import { type Bounds, boundBrokenBy, limitBrokenBy, windowOf } from '../protocol/mandate.js';
import { toMinor } from '../protocol/money.js';
import type { AuditedEffect, AuditedMandate, AuditRecord } from './record.js';
import type { Vote } from './votes.js';

/** The gate reads the clock, and then writes the claim that dates the send. */
const CLAIM_TAKES_MS = 30_000;

/** A mandate with those of its signatures that hold. */
export interface Granted extends AuditedMandate {
  votes: Vote[];
}

function whyOverTotal(bounds: Bounds, { payments }: Granted, { key, amount }: AuditedEffect): string | undefined {
  const own = payments.find((payment) => payment.key === key);
  if (!own || !amount) return 'limits: the running total leaves it out';
  const ageOf = ({ lastSentAt }: typeof own): number => Date.parse(own.lastSentAt) - Date.parse(lastSentAt);
  const used = bounds.limits.map((limit) =>
    payments
      .filter((other) => other !== own && ageOf(other) >= 0 && ageOf(other) < windowOf(limit))
      .reduce((sum, other) => sum + toMinor(other.amount), 0n),
  );
  return limitBrokenBy(bounds, toMinor(amount), used);
}

function whyNotInForce({ request, endedAt, votes }: Granted, bounds: Bounds, sentAt: number): string | undefined {
  if (sentAt >= Date.parse(bounds.until) + CLAIM_TAKES_MS) return `it ran until ${bounds.until}`;
  if (endedAt && sentAt > Date.parse(endedAt)) return `it had ended at ${endedAt}`;
  if (request.decisions.some(({ countedAt }) => sentAt < Date.parse(countedAt))) return 'it was not signed yet';
  const signers = votes.map(({ signer }) => signer);
  const inOffice = signers.filter(({ until = Infinity }) => sentAt < until + CLAIM_TAKES_MS);
  return fillsSeats(request.body.policy.approve ?? [], inOffice)
    ? undefined
    : 'its signers did not meet its policy then';
}

export function whyUncovered(
  { task, requests }: AuditRecord,
  effect: AuditedEffect,
  granted: Granted[],
): string | undefined {
  const { mandateId, state, sentAt, undoes, contradicted } = effect;
  const mandate = granted.find(({ id }) => id === mandateId);
  const bounds = mandate?.request.outcome === 'approve' && mandate.request.body.mandate;
  if (!mandate || !bounds) return `It names the mandate ${mandateId}, and nobody granted that.`;
  if (undoes) return 'It is an undo, which no mandate covers.';
  const counts = state !== 'not_applied' && !contradicted;
  const broken =
    boundBrokenBy(bounds, { ...effect, requester: task.requester }) ??
    (counts ? whyOverTotal(bounds, mandate, effect) : undefined);
  if (broken) return `It is outside the mandate ${mandateId} (${broken}).`;
  // A resend that people signed for needs the mandate no longer, though the first send did.
  const retried = requests.some(
    ({ topic, body, outcome }) => topic === effect.key && body.kind === 'unknown_outcome' && outcome === 'retry',
  );
  const lapsed =
    counts && whyNotInForce(mandate, bounds, Date.parse((retried ? effect.attempts[0]?.recordedAt : sentAt) ?? ''));
  return lapsed ? `It was sent under the mandate ${mandateId}, and ${lapsed}.` : undefined;
}
