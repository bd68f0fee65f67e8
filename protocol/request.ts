import { hashOf } from './hash.js';
import type { Json } from './json.js';
import type { Money } from './money.js';

/** An open set: later releases may add kinds. */
export type RequestKind = 'approval' | 'unknown_outcome' | 'release' | 'loop' | 'auth_error' | 'budget';

export const VERDICTS = ['approve', 'reject', 'applied', 'not_applied', 'retry', 'abort'] as const;
export type Verdict = (typeof VERDICTS)[number];

/** So many distinct holders of a role. */
export interface Rule {
  role: string;
  quorum: number;
}

export const OPERATOR: Rule[] = [{ role: 'operator', quorum: 1 }];
export const DEFAULT_EXPIRY_MS = 3 * 24 * 3_600_000;

/** Everything that a signature covers. */
export interface RequestBody {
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
  businessKey: string | null;
  amount: Money | null;
  payee: string | null;
  /** The verdicts that this request takes, and who must sign each. */
  policy: Partial<Record<Verdict, Rule[]>>;
  openedAt: string;
  deadline: string | null;
  /** Until then a lost attempt may still land, so `not_applied` and `retry` do not count. */
  notBefore: string | null;
  /** The attempt that the request is about. */
  fence: number | null;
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
  /** How the task got here: its goal and latest calls. The inbox leaves it out. */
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

export function digestOf(request: RequestBody): string {
  const { batch, signatures, trail, ...body } = request as OpenRequest;
  return hashOf(body);
}

/** `1 controller and 1 cfo` */
export function describeRules(rules: Rule[]): string {
  return rules.map(({ role, quorum }) => `${quorum} ${role}`).join(' and ');
}
