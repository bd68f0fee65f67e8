import type { Choice } from '../../protocol/decision.js';
import type { FileRef } from '../../protocol/files.js';
import { isObject, type Json } from '../../protocol/json.js';
import { describeMandateLimit } from '../../protocol/mandate.js';
import { formatMoney } from '../../protocol/money.js';
import { keysOf } from '../../protocol/particulars.js';
import { describeRules, digestOf, type OpenRequest } from '../../protocol/request.js';
import { visible } from '../../protocol/text.js';
import { screen } from './terminal.js';

export type Field = [label: string, value: string | string[] | null | undefined];

const LABEL_WIDTH = 14;
const CONTINUED = '> '.padStart(LABEL_WIDTH);

/** A verdict as people type it. */
export const wordFor = (verdict: string): string => verdict.replace('_', '-');

/** Rounded down: 36 hours shown as `2d` would make someone miss a deadline. */
function span(ms: number): string {
  const minutes = Math.floor(ms / 60_000);
  const hours = Math.floor(minutes / 60);
  if (hours >= 24) return `${Math.floor(hours / 24)}d${hours % 24}h`;
  if (hours >= 1) return `${hours}h${minutes % 60}m`;
  return minutes >= 1 ? `${minutes}m` : `${Math.max(Math.floor(ms / 1000), 0)}s`;
}

export const ageOf = ({ openedAt }: OpenRequest): string => span(Date.now() - Date.parse(openedAt));

export function timeLeft({ deadline }: OpenRequest): string | undefined {
  if (deadline === null) return undefined;
  const leftMs = Date.parse(deadline) - Date.now();
  return leftMs > 0 ? span(leftMs) : 'none';
}

/** `pay_invoice, 1,250.00 EUR to Nordwind GmbH` */
export function headline({ tool, kind, amount, payee, mandate }: OpenRequest): string {
  if (mandate) return `a mandate for up to ${formatMoney(mandate.most)} by ${tool}, with no further signature`;
  const money = [amount && formatMoney(amount), payee && `to ${payee}`].filter(Boolean).join(' ');
  const call = [tool ?? kind, money].filter(Boolean).join(', ');
  return kind === 'release' ? `no payment, but the release of an earlier one (${call})` : call;
}

/** A release moves no money, so its amount must not read as one that will be paid. */
export function amountCell({ kind, amount, mandate }: OpenRequest): string | null {
  if (mandate) return `(up to ${formatMoney(mandate.most)})`;
  return amount && (kind === 'release' ? `(was ${formatMoney(amount)})` : formatMoney(amount));
}

/** What is amiss with a request stands in its trail, before the task's own story. */
export function noticesOf({ trail = [] }: OpenRequest): string[] {
  return trail.slice(0, 1).filter((line) => !line.startsWith('Goal: '));
}

// Never too little: no character is wider than two cells, and none before U+1100 is wider than one.
const widthOf = (character: string): number => (character < '\u1100' ? 1 : 2);

export const cellsOf = (text: string): number => [...text].reduce((cells, character) => cells + widthOf(character), 0);

/** Left to the terminal, a long value would wrap to the margin, where padding could make it pass for a field. */
function fold(margin: string, text: string): string[] {
  const columns = Math.max(screen().columns || Infinity, LABEL_WIDTH + 2);
  const lines: string[] = [];
  let [line, used] = [margin, margin.length];
  for (const character of text) {
    if (used + widthOf(character) > columns) {
      lines.push(line);
      [line, used] = [CONTINUED, LABEL_WIDTH];
    }
    line += character;
    used += widthOf(character);
  }
  return [...lines, line];
}

/** A row of a table, which starts at the margin. */
export const folded = (row: string): string[] => fold('', row);

/** Only labels stand at the margin, and nothing is clipped. */
export function labelled(fields: Field[]): string[] {
  return fields.flatMap(([label, value]) =>
    [value ?? []]
      .flat()
      .flatMap((line, row) => fold(visible(row === 0 ? label : '').padEnd(LABEL_WIDTH), visible(line))),
  );
}

const jsonLines = (value: Json): string[] => (value === null ? [] : JSON.stringify(value, null, 2).split('\n'));

function describePolicy({ policy }: OpenRequest): string[] {
  return Object.entries(policy).map(([verdict, rules]) =>
    verdict === 'reject' ? 'reject: any one of them' : `${wordFor(verdict)}: ${describeRules(rules)}`,
  );
}

export const signersOf = ({ signatures }: OpenRequest): string[] =>
  signatures.map(({ name, verdict }) => `${name} (${wordFor(verdict)})`);

export const accountOf = ({ account, newPayee }: OpenRequest): string | undefined =>
  newPayee ? `${account} (NEW: this payee has no account on record)` : account;

const askerOf = ({ askedBy, unverified }: { askedBy?: string | null; unverified?: true }): string | null | undefined =>
  unverified ? `${askedBy} (unverified)` : askedBy;

export const describeFile = ({ name, type, sha256 }: FileRef): string =>
  `${JSON.stringify(name)} (${type}, ${sha256.slice(0, 12)})`;

/** What is asked, in the terms of its kind. */
function matterOf(request: OpenRequest): Field[] {
  const { kind, amount, payee, dueAt, answer, mandate } = request;
  if (mandate) {
    return [
      ['MANDATE', `Up to ${formatMoney(mandate.most)} in all can be paid, and nobody is asked again.`],
      ['By tasks of', mandate.requesters],
      ['To accounts', mandate.accounts],
      ['Each at most', formatMoney({ value: mandate.each, currency: mandate.currency })],
      ['Limits', mandate.limits.map((limit) => describeMandateLimit(mandate, limit))],
      ['Until', mandate.until],
    ];
  }
  if (kind === 'question') {
    return [
      ['Question', request.detail],
      ['Answer fits', jsonLines(answer ?? null)],
    ];
  }
  if (kind === 'release') {
    return [
      ['Done earlier', headline({ ...request, kind: 'approval' })],
      ['Asked for by', askerOf(request)],
      ['RELEASE', 'This pays nothing. Approve only if the above was undone: it can then happen a second time.'],
    ];
  }
  return [
    ['Amount', amount && formatMoney(amount)],
    ['Payee', payee],
    ['Payee ID', request.payeeId],
    ['Account', accountOf(request)],
    ['Due', dueAt && `${dueAt}; it is not sent before then`],
  ];
}

/** The amount, the payee and the warnings come last, so that long arguments cannot scroll them away from the question. */
export function describeRequest(request: OpenRequest): string[] {
  const { kind, deadline, notBefore, editors, editable, undo } = request;
  const notices = noticesOf(request);
  const story = request.trail?.slice(notices.length) ?? [];
  return labelled([
    ['Request', request.id],
    ['Kind', kind],
    ['Why', kind === 'question' ? null : request.detail],
    ['Tenant', request.tenant],
    ['Requester', request.requester],
    ['Undoes', undo && `the effect ${undo.of.slice(0, 12)}${undo.askedBy ? `, as ${askerOf(undo)} asked` : ''}`],
    ['Edited by', editors && `${editors.join(', ')}, who cannot sign it`],
    ['Deployment', request.deployment],
    ['Batch', request.batch],
    ['Parent', request.parent],
    ['Task so far', story],
    ['Opened', `${request.openedAt}, ${ageOf(request)} ago`],
    ['Deadline', deadline && `${deadline}, ${timeLeft(request)} left`],
    ['Attempt', request.fence?.toString()],
    ['May land till', notBefore && `${notBefore}; not-applied and retry count only after that`],
    ['Needs', describePolicy(request)],
    ['Signed by', request.signatures.length > 0 ? signersOf(request) : 'nobody yet'],
    ['Notice', notices],
    ['Tool', request.tool],
    ['Arguments', jsonLines(request.args)],
    ['Editable', editable?.join(', ')],
    ['Preview', jsonLines(request.preview)],
    ['Files', request.files?.map(describeFile)],
    ['Business key', keysOf(request)],
    ...matterOf(request),
    ...(request.warnings ?? []).map((warning): Field => ['WARNING', warning]),
    ['Digest', digestOf(request)],
  ]);
}

/** What the signer is about to say. */
export function describeChoice(request: OpenRequest, { verdict, reason, result, set = {} }: Choice): string[] {
  const args = isObject(request.args) ? request.args : {};
  const changes = Object.entries(set).map(
    ([field, value]) => `${field}: from ${JSON.stringify(args[field]) ?? 'nothing'} to ${JSON.stringify(value)}`,
  );
  return labelled([
    ['Your verdict', `${wordFor(verdict)}: ${headline(request)}`],
    ['Your reason', reason],
    [verdict === 'answer' ? 'Your answer' : 'Your result', JSON.stringify(result)],
    ['Your changes', changes],
  ]);
}
