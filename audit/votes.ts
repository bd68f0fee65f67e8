// Whose signature a recorded decision is, and what it says.
import type { KeyObject } from 'node:crypto';
import { keyIdOf, readPasskeyKey, readPublicKey } from '../auth/approver-keys.js';
import { passkeyIn } from '../auth/assertion.js';
import { ALTERED, verifyDecision } from '../auth/decision.js';
import type { Approver, Approvers } from '../auth/quorum.js';
import { type Choice, entryOn, type ListDecision, whySignedAlone } from '../protocol/decision.js';
import { toMinor } from '../protocol/money.js';
import { digestOf, type RequestBody, type Rule } from '../protocol/request.js';
import type { AuditedDecision, PinnedApprover } from './record.js';

export interface Vote extends Choice {
  signer: Approver;
}

/** With no list of approvers, the file is believed about whose key it is, their role, and a passkey's origin. */
function signerAsClaimed({ subject, name, publicKey, jws }: AuditedDecision, rules: Rule[]): Approvers {
  const passkey = passkeyIn(jws);
  let key: KeyObject;
  try {
    key = (passkey ? readPasskeyKey : readPublicKey)(publicKey);
  } catch {
    return new Map();
  }
  const keyId = keyIdOf(key);
  return new Map([
    [keyId, { subject, name, key, keyId, passkey, roles: rules.map(({ role }) => role), tenants: ['*'] }],
  ]);
}

/**
 * The approvers whose keys were good when a decision was counted. The deployment's clock decides, since a signer's own
 * could be set back to when the key was still good.
 */
function pinnedAt(pinned: PinnedApprover[], { countedAt }: AuditedDecision): Approvers {
  const time = Date.parse(countedAt);
  return new Map(pinned.filter(({ from, until }) => from <= time && time < until).map((each) => [each.keyId, each]));
}

/** What the judge would not have counted as part of this list. The other entries are not in the file. */
function whyNotInList({ tenant, totals }: ListDecision, body: RequestBody, { verdict }: Choice): string | undefined {
  const { amount } = body;
  if (tenant !== body.tenant) return "The list is another tenant's.";
  if (amount && !totals.some((total) => total.currency === amount.currency && toMinor(total) >= toMinor(amount)))
    return "The list's totals do not cover its amount.";
  return whySignedAlone(body, verdict);
}

/** The vote that a recorded signature over `signed` proves, or what is wrong with it. Only a request is ever in a list. */
export async function voteOf(
  signed: Pick<RequestBody, 'id'>,
  rules: Rule[],
  recorded: AuditedDecision,
  pinned?: PinnedApprover[],
): Promise<Vote | string> {
  const { jws, proof } = recorded;
  const listed = proof && { entry: entryOn(signed as RequestBody, recorded.verdict), proof };
  const verified = await verifyDecision(
    jws,
    pinned ? pinnedAt(pinned, recorded) : signerAsClaimed(recorded, rules),
    listed,
  );
  if ('problem' in verified) {
    const ever = pinned && (await verifyDecision(jws, new Map(pinned.map((each) => [each.keyId, each])), listed));
    return ever && 'signer' in ever
      ? `Your list does not have this key for ${recorded.countedAt}, when it signed.`
      : verified.problem;
  }
  const { signer, decision, list } = verified;
  if (signer.subject !== recorded.subject) return `The key is that of ${signer.subject}.`;
  if (decision.digest !== digestOf(signed)) return ALTERED;
  if (decision.verdict !== recorded.verdict) return `The signed verdict is ${decision.verdict}.`;
  return (list && whyNotInList(list, signed as RequestBody, decision)) ?? { ...decision, signer };
}
