// What a request says to its signer, and in which order. The CLI and the inbox each lay these facts out.
import type { FileRef } from './files.js';
import type { Json } from './json.js';
import type { Money } from './money.js';
import { keysOf } from './particulars.js';
import { describeRules, digestOf, type OpenRequest } from './request.js';
import { excerpt } from './text.js';

/** How a reader likes their values. */
export interface Wording {
  money(amount: Money): string;
  time(iso: string): string;
  span(ms: number): string;
  /** A rolling window, such as `90d`. */
  period(per: string): string;
  verdict(verdict: string): string;
  /** A verdict inside a sentence. */
  quoted(verdict: string): string;
}

/**
 * `matter` is what is asked, `standing` is who must sign and by when, and `evidence` comes from the tool's code.
 * `model` has the words of the model and the caller, which a signer must not rely on.
 */
export type Part = 'warning' | 'matter' | 'standing' | 'evidence' | 'model' | 'record';

export interface Fact {
  part: Part;
  label: string;
  lines: string[];
  /** A structure to show in place of `lines`. */
  json?: Json;
  /** What the signer should know about its value. */
  note?: string;
}

type Lines = string | string[] | null | undefined;

function fact(part: Part, label: string, value: Lines, note?: string): Fact[] {
  const lines = [value ?? []].flat();
  return lines.length > 0 ? [{ part, label, lines, note }] : [];
}

const structure = (part: Part, label: string, json: Json): Fact[] =>
  json === null ? [] : [{ part, label, lines: [], json }];

export const NEW_PAYEE = 'NEW: this payee has no account on record';

/** `pay_invoice, 1,250.00 EUR to Nordwind GmbH` */
export function headlineOf({ tool, kind, amount, payee, mandate }: OpenRequest, { money }: Wording): string {
  if (mandate) return `a mandate for up to ${money(mandate.most)} by ${tool}, with no further signature`;
  const payment = [amount && money(amount), payee && `to ${payee}`].filter(Boolean).join(' ');
  const call = [tool ?? kind, payment].filter(Boolean).join(', ');
  return kind === 'release' ? `no payment, but the release of an earlier one (${call})` : call;
}

/** What is amiss with a request stands in its trail, before the task's own story. */
export function noticesOf({ trail = [] }: OpenRequest): string[] {
  return trail.slice(0, 1).filter((line) => !line.startsWith('Goal: '));
}

export const describeSigners = ({ signatures }: OpenRequest, wording: Wording): string[] =>
  signatures.map(({ name, verdict }) => `${name} (${wording.verdict(verdict)})`);

const describePolicy = ({ policy }: OpenRequest, wording: Wording): string[] =>
  Object.entries(policy).map(
    ([verdict, rules]) =>
      `${wording.verdict(verdict)}: ${verdict === 'reject' ? 'any one of them' : describeRules(rules)}`,
  );

const askerOf = ({ askedBy, unverified }: { askedBy?: string | null; unverified?: true }): string | null | undefined =>
  unverified ? `${askedBy} (unverified)` : askedBy;

export const describeFile = ({ name, type, sha256 }: FileRef): string =>
  `${JSON.stringify(name)} (${type}, ${sha256.slice(0, 12)})`;

/** What is asked, in the terms of its kind. */
function matterOf(request: OpenRequest, wording: Wording): Fact[][] {
  const { kind, amount, payee, dueAt, answer, mandate } = request;
  const { money, time } = wording;
  const matter = (label: string, value: Lines, note?: string): Fact[] => fact('matter', label, value, note);
  if (mandate) {
    const sum = (value: string): string => money({ value, currency: mandate.currency });
    return [
      matter('MANDATE', `Up to ${money(mandate.most)} in all can be paid, and nobody is asked again.`),
      matter('By tasks of', mandate.requesters),
      matter('To accounts', mandate.accounts),
      matter('Each at most', sum(mandate.each)),
      matter(
        'Limits',
        mandate.limits.map(({ max, per }) => `${sum(max)} per ${wording.period(per)}`),
      ),
      matter('Until', time(mandate.until)),
    ];
  }
  if (kind === 'question')
    return [matter('Question', request.detail), structure('record', 'Answer fits', answer ?? null)];
  if (kind === 'release') {
    return [
      matter('Done earlier', headlineOf({ ...request, kind: 'approval' }, wording)),
      matter('Asked for by', askerOf(request)),
      matter('RELEASE', 'This pays nothing. Approve only if the above was undone: it can then happen a second time.'),
    ];
  }
  return [
    matter('Amount', amount && money(amount)),
    matter('Payee', payee),
    matter('Payee ID', request.payeeId),
    matter('Account', request.account, request.newPayee && NEW_PAYEE),
    matter('Due', dueAt && `${time(dueAt)}; it is not sent before then`),
  ];
}

/**
 * A request's facts in a terminal's order: the money and the warnings come last, so that long arguments cannot scroll
 * them away.
 */
export function factsOf(request: OpenRequest, wording: Wording): Fact[] {
  const { kind, openedAt, deadline, notBefore, editors, editable, undo } = request;
  const { time, span, quoted } = wording;
  const notices = noticesOf(request);
  const left = (until: string): string =>
    Date.parse(until) > Date.now() ? span(Date.parse(until) - Date.now()) : 'none';
  const undone = undo && `the effect ${undo.of.slice(0, 12)}${undo.askedBy ? `, as ${askerOf(undo)} asked` : ''}`;
  const mayLand =
    notBefore && `${time(notBefore)}; ${quoted('not_applied')} and ${quoted('retry')} count only after that`;
  return [
    fact('record', 'Request', request.id),
    fact('record', 'Kind', kind),
    fact('standing', 'Why', kind === 'question' ? null : request.detail),
    fact('standing', 'Tenant', request.tenant),
    fact('standing', 'Requester', request.requester),
    fact('standing', 'Undoes', undone),
    fact('standing', 'Edited by', editors && `${editors.join(', ')}, who cannot sign it`),
    fact('record', 'Deployment', request.deployment),
    fact('record', 'Batch', request.batch),
    fact('record', 'Parent', request.parent),
    fact('model', 'Task so far', request.trail?.slice(notices.length)),
    fact('record', 'Opened', `${time(openedAt)}, ${span(Date.now() - Date.parse(openedAt))} ago`),
    fact('standing', 'Deadline', deadline && `${time(deadline)}, ${left(deadline)} left`),
    fact('record', 'Attempt', request.fence?.toString()),
    fact('standing', 'May land till', mayLand),
    fact('standing', 'Needs', describePolicy(request, wording)),
    fact('standing', 'Signed by', request.signatures.length > 0 ? describeSigners(request, wording) : 'nobody yet'),
    fact('standing', 'Notice', notices),
    fact('record', 'Tool', request.tool),
    structure('model', 'Arguments', request.args),
    fact('record', 'Editable', editable?.join(', ')),
    structure('evidence', 'Preview', request.preview),
    fact('record', 'Files', request.files?.map(describeFile)),
    fact('evidence', 'Business key', keysOf(request)),
    ...matterOf(request, wording),
    ...(request.warnings ?? []).map((warning) => fact('warning', 'WARNING', warning)),
    fact('record', 'Digest', digestOf(request)),
  ].flat();
}

const VALUE = String.raw`"(?:[^"\\]|\\.)*"|[^\s"]+`;
const CHANGED = new RegExp(String.raw` was signed, \S+ has changed from (${VALUE}) to (${VALUE})\.$`);

/** The old and the new value that a warning of the gate's names, to be set side by side under its whole text. */
export function comparisonIn(warning: string, { payee, account }: OpenRequest): [was: string, is: string] | undefined {
  const opening = `${payee} was last paid at `;
  const ending = `, and never at ${excerpt(account ?? '')}.`;
  if (account && warning.startsWith(opening) && warning.endsWith(ending))
    return [warning.slice(opening.length, -ending.length), account];
  const [was, is] = (CHANGED.exec(warning) ?? []).slice(1).map((value) => value.replace(/^"(.*)"$/, '$1'));
  return was === undefined || is === undefined ? undefined : [was, is];
}
