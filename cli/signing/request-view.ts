import type { Json } from '../../protocol/json.js';
import { formatMoney } from '../../protocol/money.js';
import { describeRules, digestOf, type OpenRequest } from '../../protocol/request.js';
import { visible } from '../../protocol/text.js';
import { screen } from './terminal.js';

type Field = [label: string, value: string | string[] | null | undefined];

const LABEL_WIDTH = 14;
const CONTINUED = `${' '.repeat(LABEL_WIDTH - 2)}> `;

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
export function headline({ tool, kind, amount, payee }: OpenRequest): string {
  const money = [amount && formatMoney(amount), payee && `to ${payee}`].filter(Boolean).join(' ');
  return [tool ?? kind, money].filter(Boolean).join(', ');
}

/** Left to the terminal, a long value would wrap to the margin, where padding could make it pass for a field. */
function fold(text: string, columns: number): string[] {
  const pieces: string[] = [];
  let [piece, used] = ['', 0];
  for (const character of text) {
    // Never too little: no character is wider than two cells, and none before U+1100 is wider than one.
    const width = character < '\u1100' ? 1 : 2;
    if (used + width > columns) {
      pieces.push(piece);
      [piece, used] = ['', 0];
    }
    piece += character;
    used += width;
  }
  return [...pieces, piece];
}

/** Only labels stand at the margin, and nothing is clipped. */
export function labelled(fields: Field[]): string[] {
  const room = Math.max((screen().columns || Infinity) - LABEL_WIDTH, 2);
  return fields.flatMap(([label, value]) =>
    [value ?? []].flat().flatMap((line, row) => {
      const margin = visible(row === 0 ? label : '').padEnd(LABEL_WIDTH);
      return fold(visible(line), room).map((piece, index) => (index === 0 ? margin : CONTINUED) + piece);
    }),
  );
}

const jsonLines = (value: Json): string[] => (value === null ? [] : JSON.stringify(value, null, 2).split('\n'));

function describePolicy({ policy }: OpenRequest): string[] {
  return Object.entries(policy).map(([verdict, rules]) =>
    verdict === 'reject' ? 'reject: any one of them' : `${wordFor(verdict)}: ${describeRules(rules)}`,
  );
}

const signersOf = ({ signatures }: OpenRequest): string[] =>
  signatures.map(({ name, verdict }) => `${name} (${wordFor(verdict)})`);

/** The amount and payee come last, so that long arguments cannot scroll them away from the question. */
export function describeRequest(request: OpenRequest): string[] {
  const { amount, deadline, notBefore } = request;
  return labelled([
    ['Request', request.id],
    ['Kind', request.kind],
    ['Why', request.detail],
    ['Tenant', request.tenant],
    ['Requester', request.requester],
    ['Deployment', request.deployment],
    ['Batch', request.batch],
    ['Task so far', request.trail ?? 'not known, because no worker answered'],
    ['Opened', `${request.openedAt}, ${ageOf(request)} ago`],
    ['Deadline', deadline && `${deadline}, ${timeLeft(request)} left`],
    ['Attempt', request.fence?.toString()],
    ['May land till', notBefore && `${notBefore}; not-applied and retry count only after that`],
    ['Needs', describePolicy(request)],
    ['Signed by', request.signatures.length > 0 ? signersOf(request) : 'nobody yet'],
    ['Tool', request.tool],
    ['Arguments', jsonLines(request.args)],
    ['Preview', jsonLines(request.preview)],
    ['Business key', request.businessKey],
    ['Amount', amount && formatMoney(amount)],
    ['Payee', request.payee],
    ['Digest', digestOf(request)],
  ]);
}

/** The same action in fewer lines, for a list of hundreds. */
export function describeBriefly(request: OpenRequest): string[] {
  const signers = signersOf(request).join(', ');
  return labelled([
    ['Request', `${request.id}: ${headline(request)}`],
    ['  Arguments', JSON.stringify(request.args)],
    ['  Preview', request.preview === null ? null : JSON.stringify(request.preview)],
    ['  Signed by', signers || null],
  ]);
}
