import { hashOf } from './hash.js';
import type { Json, JsonObject } from './json.js';
import type { Particulars } from './particulars.js';

export const REQUEST_KINDS = [
  'approval',
  'unknown_outcome',
  'release',
  'question',
  'loop',
  'auth_error',
  'budget',
] as const;
/** An open set: later releases may add kinds. */
export type RequestKind = (typeof REQUEST_KINDS)[number];

export const VERDICTS = ['approve', 'reject', 'applied', 'not_applied', 'retry', 'abort', 'answer', 'edit'] as const;
export type Verdict = (typeof VERDICTS)[number];

/** So many distinct holders of a role. */
export interface Rule {
  role: string;
  quorum: number;
}

/** Who must sign a call, and how long they have. */
export interface Gate {
  rules: Rule[];
  expiresInMs: number;
}

export const OPERATOR: Rule[] = [{ role: 'operator', quorum: 1 }];
export const DEFAULT_EXPIRY_MS = 3 * 24 * 3_600_000;

/** Everything that a signature covers. */
export interface RequestBody extends Particulars {
  id: string;
  kind: RequestKind;
  deployment: string;
  taskId: string;
  tenant: string;
  requester: string;
  /** Why a person is asked. */
  detail: string;
  tool: string | null;
  /** A hash of the tool's name, effect and input schema. */
  definition: string | null;
  args: Json;
  preview: Json;
  /** The verdicts that this request takes, and who must sign each. */
  policy: Partial<Record<Verdict, Rule[]>>;
  openedAt: string;
  deadline: string | null;
  /** Until then a lost attempt may still land, so `not_applied` and `retry` do not count. */
  notBefore: string | null;
  /** The attempt that the request is about. */
  fence: number | null;

  // Each of these is absent unless it has something to say.

  /** What a signer must weigh first. `detail` says them too, and a batch never signs such a request. */
  warnings?: string[];
  /** The ledger has no account on record for this payee. */
  newPayee?: true;
  /** The call is not sent before then. */
  dueAt?: string;
  /** The arguments that `edit` may set. */
  editable?: string[];
  /** Those who have edited the call. Like the requester, they cannot sign it. */
  editors?: string[];
  /** The JSON Schema that the answer to a question must fit. */
  answer?: JsonObject;
  /** Who asked for a release, in their own words. */
  askedBy?: string;
  /** The effect that the call undoes, and whoever asked for that. Like the requester, they cannot sign it. */
  undo?: { of: string; askedBy: string | null };
}

export interface Signature {
  subject: string;
  name: string;
  verdict: Verdict;
}

export interface OpenRequest extends RequestBody {
  batch: string | null;
  /** The signatures that count so far. */
  signatures: Signature[];
  /** How the task got here: its goal, input and latest calls. In the inbox, only what is amiss with the request. */
  trail?: string[];
}

/** The worker's answer to whoever sent a decision. */
export interface Receipt {
  counted: boolean;
  /** Whether the request is now decided, by this signature or before it. */
  closed: boolean;
  message: string;
}

/** The end of a decision's signature. A hash would cost a workflow too much under a flood of signals. */
export function receiptIdOf(jws: string): string {
  return jws.slice(-32);
}

export function digestOf(request: Pick<RequestBody, 'id'>): string {
  const { batch, signatures, trail, ...body } = request as OpenRequest;
  return hashOf(body);
}

/** Who may give a verdict. An edit is for whoever could approve. */
export function rulesFor({ policy, editable }: RequestBody, verdict: Verdict): Rule[] | undefined {
  return verdict === 'edit' ? editable && policy.approve : policy[verdict];
}

const seatsOf = (rules: Rule[], wanted: string): number =>
  rules.reduce((seats, { role, quorum }) => seats + (role === wanted ? quorum : 0), 0);

/** Whether whoever meets `rules` has met `needed` too. */
export function covers(rules: Rule[], needed: Rule[]): boolean {
  return needed.every(({ role }) => seatsOf(rules, role) >= seatsOf(needed, role));
}

/** The least that satisfies both. */
export function bothGates(first: Gate, second: Gate): Gate {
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
