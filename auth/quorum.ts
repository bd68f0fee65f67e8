import type { KeyObject } from 'node:crypto';
import { normalName } from '../protocol/names.js';
import type { Passkey } from '../protocol/passkey.js';
import { describeRules, type RequestBody, type Rule, type Verdict } from '../protocol/request.js';

export interface Approver {
  subject: string;
  name: string;
  roles: string[];
  /** `'*'` stands for every tenant. */
  tenants: string[];
  keyId: string;
  key: KeyObject;
  /** Set if the key is a passkey's, which signs only through WebAuthn. */
  passkey?: Passkey;
  /** A deputy signs from one time up to another, in milliseconds. */
  from?: number;
  until?: number;
}

/** The approvers by their keys' IDs. One person may have several keys: passkeys, and one for the CLI. */
export type Approvers = ReadonlyMap<string, Approver>;

type Parties = Pick<RequestBody, 'tenant' | 'requester' | 'editors' | 'undo' | 'mandate'>;

export const signsFor = ({ tenants }: Approver, tenant: string): boolean =>
  tenants.includes(tenant) || tenants.includes('*');

/**
 * Whether this person has signed already. A second key of theirs still counts if it brings a role that the rules need.
 */
export function hasSigned(approver: Approver, signers: Approver[], rules: Rule[]): boolean {
  const own = signers.filter(({ subject }) => normalName(subject) === normalName(approver.subject));
  const isNew = (role: string): boolean =>
    approver.roles.includes(role) && !own.some(({ roles }) => roles.includes(role));
  return own.length > 0 && !rules.some(({ role }) => isNew(role));
}

/** Why this approver's signature cannot count towards these rules, or undefined if it can. */
export function whyIneligible(approver: Approver, rules: Rule[], parties: Parties): string | undefined {
  const { tenant, requester, editors = [], undo, mandate } = parties;
  if (!signsFor(approver, tenant)) {
    return `${approver.name} does not sign for the tenant ${tenant}.`;
  }
  const is = (subject: string): boolean => normalName(subject) === normalName(approver.subject);
  if (is(requester)) return `${approver.name} started this task, and the requester never signs.`;
  if (undo?.askedBy && is(undo.askedBy)) return `${approver.name} asked for this undo, and so cannot sign it.`;
  if (mandate?.requesters.some(is)) return `${approver.name} could spend this mandate, and so cannot sign it.`;
  if (editors.some(is)) return `${approver.name} edited this call, and so cannot sign it.`;
  if (rules.some(({ role }) => approver.roles.includes(role))) return undefined;
  return `${approver.name} holds none of the roles that this needs: ${describeRules(rules)}.`;
}

/**
 * Why a signature that is judged at this time falls outside the approver's dates. `granting` is the mandate that it
 * would grant, which must not outlast those dates.
 */
export function whyOutOfOffice(approver: Approver, at: Date, granting?: Parties['mandate']): string | undefined {
  const { name, from = -Infinity, until = Infinity } = approver;
  const shown = (time: number): string => new Date(time).toISOString();
  if (at.getTime() < from) return `${name} signs only from ${shown(from)}.`;
  if (at.getTime() >= until) return `${name} signed only until ${shown(until)}.`;
  if (!granting || Date.parse(granting.until) <= until) return undefined;
  return `${name} signs only until ${shown(until)}, and cannot grant a mandate that lasts longer.`;
}

export const grantedBy = (verdict: Verdict, { mandate }: Parties): Parties['mandate'] =>
  verdict === 'approve' ? mandate : undefined;

/** Whether every seat gets a signer of its own. Someone with two roles fills one seat, whichever helps. */
export function fillsSeats(rules: Rule[], entries: Pick<Approver, 'subject' | 'roles'>[]): boolean {
  // A person's keys fill one seat, also where their subjects differ in spelling.
  const signers = [...new Set(entries.map(({ subject }) => normalName(subject)))].map((person) =>
    entries.filter(({ subject }) => normalName(subject) === person),
  );
  if (rules.reduce((seats, { quorum }) => seats + quorum, 0) > signers.length) return false;
  const roleOf = new Map<object, string>();
  // An augmenting path: take a free signer, or one whose present seat can go to someone else.
  const seat = (role: string, tried: Set<object>): boolean =>
    signers.some((signer) => {
      if (tried.has(signer) || !signer.some(({ roles }) => roles.includes(role))) return false;
      tried.add(signer);
      const present = roleOf.get(signer);
      if (present !== undefined && !seat(present, tried)) return false;
      roleOf.set(signer, role);
      return true;
    });
  return rules.every(({ role, quorum }) => Array.from({ length: quorum }).every(() => seat(role, new Set())));
}

/** With `now`, a deputy counts if they can still sign then or later, or are among those who have `signed`. */
export function canBeMet(
  rules: Rule[],
  approvers: Approvers,
  parties: Parties,
  now?: Date,
  signed: Approver[] = [],
): boolean {
  const isLeft = (approver: Approver): boolean =>
    !now ||
    signed.includes(approver) ||
    !whyOutOfOffice(approver, new Date(Math.max(now.getTime(), approver.from ?? 0)), parties.mandate);
  const eligible = [...approvers.values()].filter(
    (approver) => isLeft(approver) && !whyIneligible(approver, rules, parties),
  );
  return fillsSeats(rules, eligible);
}

/** One eligible signer can say no, or edit. Every other verdict needs all of its seats. */
export function decides(verdict: Verdict, rules: Rule[], signers: Approver[]): boolean {
  return verdict === 'reject' || verdict === 'edit' ? signers.length > 0 : fillsSeats(rules, signers);
}

/** A freeze of all tenants covers those that do not exist yet, so it takes an operator of `'*'`. */
export function whyCannotLift(approver: Approver, { tenant }: { tenant: string | null }): string | undefined {
  if (!approver.roles.includes('operator')) return `${approver.name} is no operator.`;
  if (approver.tenants.includes('*') || (tenant !== null && approver.tenants.includes(tenant))) return undefined;
  return `It covers ${tenant ?? 'every tenant'}, and ${approver.name} signs only for ${approver.tenants.join(', ')}.`;
}
