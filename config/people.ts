import { z } from 'zod';
import { keyIdOf, readPublicKey } from '../auth/approver-keys.js';
import { type Approver, type Approvers, canBeMet } from '../auth/quorum.js';
import { messageOf } from '../protocol/errors.js';
import type { Limit } from '../protocol/money-limits.js';
import { describeRules, OPERATOR, type Rule } from '../protocol/request.js';
import { excerpt } from '../protocol/text.js';
import type { Catalog } from '../tool-registry/catalog.js';
import { checked, dayOrTime, mistake, repeated } from '../tool-registry/checking.js';
import type { ApproverEntry } from './define.js';

const text = z.string().min(1);

const approverShape = z.strictObject({
  subject: text,
  name: text.optional(),
  publicKey: text,
  roles: z.array(text).min(1),
  tenants: z.array(text).min(1),
  from: dayOrTime.transform(Date.parse).nullish(),
  until: dayOrTime.transform(Date.parse).nullish(),
});

function compileApprover(entry: ApproverEntry): Approver {
  const owner = `Approver "${excerpt(String(entry?.subject))}"`;
  const { publicKey, from, until, ...approver } = checked(owner, approverShape, entry);
  if ((from ?? -Infinity) >= (until ?? Infinity)) throw mistake(owner, 'until', 'it must be later than `from`');
  const dates = { from: from ?? undefined, until: until ?? undefined };
  try {
    const key = readPublicKey(publicKey);
    return { ...approver, ...dates, name: approver.name ?? approver.subject, key, keyId: keyIdOf(key) };
  } catch (error) {
    throw mistake(owner, 'publicKey', messageOf(error));
  }
}

/** One person has one entry and one key, or they could fill two seats of a quorum. */
export function compileApprovers(entries: ApproverEntry[]): Approvers {
  const approvers = entries.map(compileApprover);
  for (const [property, field] of [
    ['subject', 'subject'],
    ['keyId', 'publicKey'],
  ] as const) {
    const twice = repeated(approvers.map((approver) => approver[property]));
    const second = approvers.findLast((approver) => approver[property] === twice);
    if (second) throw mistake(`Approver "${excerpt(second.subject)}"`, field, 'it is listed twice');
  }
  return new Map(approvers.map((approver) => [approver.keyId, approver]));
}

/** Not errors: a worker must still start after an approver's key has been taken out in a hurry. */
export function unmeetablePolicies(catalog: Catalog, limits: Limit[], approvers: Approvers): string[] {
  const tenants = [...new Set([...approvers.values()].flatMap((approver) => approver.tenants))];
  const isMet = (rules: Rule[], tenant: string): boolean => canBeMet(rules, approvers, { tenant, requester: '' });
  const never = (what: string, rules: Rule[]): string =>
    `${what} needs ${describeRules(rules)}, which the configured approvers can never meet.`;
  // A tool may serve only some tenants, but any tenant's task can need an operator.
  const unmet = (what: string, signing: Limit['whenExceeded'] | null | undefined): string[] =>
    signing && typeof signing === 'object' && !tenants.some((tenant) => isMet(signing.rules, tenant))
      ? [never(what, signing.rules)]
      : [];
  const ofTools = [
    ...[...catalog.values()].flatMap(({ name, signing }) => unmet(`Tool "${name}", approval: it`, signing)),
    ...limits.flatMap(({ whenExceeded }, index) => unmet(`Limit number ${index + 1}, whenExceeded: it`, whenExceeded)),
  ];
  const without = tenants.filter((tenant) => tenant !== '*' && !isMet(OPERATOR, tenant));
  if (without.length === 0 && tenants.some((tenant) => isMet(OPERATOR, tenant))) return ofTools;
  const where = without.length > 0 ? ` of ${without.join(', ')}` : '';
  return [...ofTools, never(`Answering an unknown outcome, a loop or a spent budget${where}`, OPERATOR)];
}
