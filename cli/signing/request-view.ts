import type { Choice } from '../../protocol/decision.js';
import { isObject } from '../../protocol/json.js';
import { formatMoney } from '../../protocol/money.js';
import type { OpenRequest } from '../../protocol/request.js';
import {
  describeSigners,
  type Fact,
  factsOf,
  headlineOf,
  NEW_PAYEE,
  type Wording,
} from '../../protocol/request-view.js';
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

const WORDING: Wording = {
  money: formatMoney,
  time: (iso) => iso,
  span,
  period: (per) => per,
  verdict: wordFor,
  quoted: wordFor,
};

export const headline = (request: OpenRequest): string => headlineOf(request, WORDING);

/** A release moves no money, so its amount must not read as one that will be paid. */
export function amountCell({ kind, amount, mandate }: OpenRequest): string | null {
  if (mandate) return `(up to ${formatMoney(mandate.most)})`;
  return amount && (kind === 'release' ? `(was ${formatMoney(amount)})` : formatMoney(amount));
}

// The width errs high: no character is wider than two cells, and none before U+1100 is wider than one.
const widthOf = (character: string): number => (character < '\u1100' ? 1 : 2);

export const cellsOf = (text: string): number => [...text].reduce((cells, character) => cells + widthOf(character), 0);

/** A word and the space after it. An amount and its currency are one word. */
const WORD = /[^ ]*\d [A-Z]{3}\b[^ ]* ?|[^ ]+ ?| /g;

/**
 * Left to the terminal, a long value would wrap to the margin, where padding could make it pass for a field. So each
 * further line starts with a mark. Lines break after a space, and only a word that no line could hold is split.
 */
function fold(margin: string, text: string): string[] {
  const columns = Math.max(screen().columns || Infinity, LABEL_WIDTH + 2);
  if (columns === Infinity) return [margin + text];
  const pieces = (text.match(WORD) ?? []).flatMap((word) => (LABEL_WIDTH + cellsOf(word) > columns ? [...word] : word));
  const lines: string[] = [];
  let line = margin;
  let used = margin.length;
  for (const piece of pieces) {
    const cells = cellsOf(piece);
    if (used + cells > columns) {
      lines.push(line);
      line = CONTINUED;
      used = LABEL_WIDTH;
    }
    line += piece;
    used += cells;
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

export const signersOf = (request: OpenRequest): string[] => describeSigners(request, WORDING);

export const accountOf = ({ account, newPayee }: OpenRequest): string | undefined =>
  newPayee ? `${account} (${NEW_PAYEE})` : account;

function fieldOf({ label, lines, json, note }: Fact): Field {
  if (json !== undefined) return [label, JSON.stringify(json, null, 2).split('\n')];
  return [label, note ? `${lines.join(' ')} (${note})` : lines];
}

export const describeRequest = (request: OpenRequest): string[] => labelled(factsOf(request, WORDING).map(fieldOf));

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
