// Whose signature a recorded decision is, and what it says.
import type { KeyObject } from 'node:crypto';
import { keyIdOf, readPublicKey } from '../auth/approver-keys.js';
import { type Choice, verifyDecision } from '../auth/decision.js';
import type { Approver, Approvers } from '../auth/quorum.js';
import { digestOf, type RequestBody, type Rule } from '../protocol/request.js';
import type { AuditedDecision, PinnedApprover } from './record.js';

export interface Vote extends Choice {
  signer: Approver;
}

/** With no list of approvers, the file is believed about whose key it is and that they held the role. */
function signerAsClaimed({ subject, name, publicKey }: AuditedDecision, rules: Rule[]): Approvers {
  let key: KeyObject;
  try {
    key = readPublicKey(publicKey);
  } catch {
    return new Map();
  }
  const keyId = keyIdOf(key);
  return new Map([[keyId, { subject, name, key, keyId, roles: rules.map(({ role }) => role), tenants: ['*'] }]]);
}

/** By the deployment's clock. A signer's own could be set back to when the key was still good. */
function pinnedAt(pinned: PinnedApprover[], { countedAt }: AuditedDecision): Approvers {
  const time = Date.parse(countedAt);
  return new Map(pinned.filter(({ from, until }) => from <= time && time < until).map((each) => [each.keyId, each]));
}

/** The vote that a recorded signature over `signed` proves, or what is wrong with it. */
export async function voteOf(
  signed: Pick<RequestBody, 'id'>,
  rules: Rule[],
  recorded: AuditedDecision,
  pinned?: PinnedApprover[],
): Promise<Vote | string> {
  const verified = await verifyDecision(
    recorded.jws,
    pinned ? pinnedAt(pinned, recorded) : signerAsClaimed(recorded, rules),
  );
  if ('problem' in verified) {
    const ever = pinned && (await verifyDecision(recorded.jws, new Map(pinned.map((each) => [each.keyId, each]))));
    return ever && 'signer' in ever
      ? `Your list does not have this key for ${recorded.countedAt}, when it signed.`
      : verified.problem;
  }
  const { signer, decision } = verified;
  if (signer.subject !== recorded.subject) return `The key is that of ${signer.subject}.`;
  if (decision.digest !== digestOf(signed)) return 'What was signed is not what the request holds.';
  if (decision.verdict !== recorded.verdict) return `The signed verdict is ${decision.verdict}.`;
  return { ...decision, signer };
}
