import type { z } from 'zod';
import { hashOf } from './hash.js';
import { isObject } from './json.js';
import type * as shapes from './shapes.js';
import type { Verdict } from './statuses.js';
import { excerpt } from './text.js';

export { REQUEST_KINDS, type RequestKind, VERDICTS, type Verdict } from './statuses.js';

/** So many distinct holders of a role. */
export type Rule = z.output<typeof shapes.rule>;

/** Who must sign a call, and how long they have. */
export interface SigningPolicy {
  rules: Rule[];
  expiresInMs: number;
}

export const OPERATOR: Rule[] = [{ role: 'operator', quorum: 1 }];
export const DEFAULT_EXPIRY_MS = 3 * 24 * 3_600_000;

/** Everything that a signature covers. */
export type RequestBody = z.output<typeof shapes.requestBody>;
export type Signature = z.output<typeof shapes.signature>;
export type OpenRequest = z.output<typeof shapes.openRequest>;

/** The worker's answer to whoever sent a decision. */
export type Receipt = z.output<typeof shapes.receipt> & { counted: boolean };

export function digestOf(request: Pick<RequestBody, 'id'>): string {
  const { batch, signatures, trail, ...body } = request as OpenRequest;
  return hashOf(body);
}

/** Who may give a verdict. An edit is for whoever could approve. */
export function rulesFor({ policy, editable }: RequestBody, verdict: Verdict): Rule[] | undefined {
  return verdict === 'edit' ? editable && policy.approve : policy[verdict];
}

export const verdictsOf = ({ policy, editable }: RequestBody): Verdict[] => [
  ...(Object.keys(policy) as Verdict[]),
  ...(editable ? (['edit'] as const) : []),
];

export const isForRole = ({ policy }: RequestBody, role: string | undefined): boolean =>
  role === undefined || Object.values(policy).some((rules) => rules.some((rule) => rule.role === role));

export function whyNotEditable({ editable = [], undo }: RequestBody, set: unknown): string | undefined {
  if (undo) return 'An undo cannot be edited, since it frees the whole of its effect. Reject it instead.';
  if (!isObject(set) || Object.keys(set).length === 0) return 'The edit sets no field.';
  const fixed = Object.keys(set).find((field) => !editable.includes(field));
  return fixed === undefined ? undefined : `"${excerpt(fixed)}" cannot be edited. These can: ${editable.join(', ')}.`;
}

const seatsOf = (rules: Rule[], wanted: string): number =>
  rules.reduce((seats, { role, quorum }) => seats + (role === wanted ? quorum : 0), 0);

/** Whether whoever meets `rules` has met `needed` too. */
export function covers(rules: Rule[], needed: Rule[]): boolean {
  return needed.every(({ role }) => seatsOf(rules, role) >= seatsOf(needed, role));
}

/** The weakest policy that satisfies both policies. */
export function bothPolicies(first: SigningPolicy, second: SigningPolicy): SigningPolicy {
  const roles = new Set([...first.rules, ...second.rules].map(({ role }) => role));
  return {
    rules: [...roles].map((role) => ({
      role,
      quorum: Math.max(seatsOf(first.rules, role), seatsOf(second.rules, role)),
    })),
    expiresInMs: Math.min(first.expiresInMs, second.expiresInMs),
  };
}

/** `1 controller and 1 cfo` */
export function describeRules(rules: Rule[]): string {
  return rules.map(({ role, quorum }) => `${quorum} ${role}`).join(' and ');
}
