// Many requests at a glance. Nothing of a preview or of the arguments is left out, since a signature covers it all.
import { isObject, type Json } from '../../protocol/json.js';
import { formatMoney, fromMinor, type Money, toMinor } from '../../protocol/money.js';
import type { OpenRequest } from '../../protocol/request.js';
import { excerpt } from '../../protocol/text.js';
import { table } from '../format.js';
import { accountOf, amountCell, cellsOf, type Field, folded, labelled, noticesOf, signersOf } from './request-view.js';
import { screen } from './terminal.js';

const PAYEE_CHARS = 36;
const WIDEST_TABLE = 200;
const AMOUNT_COLUMN = 2;

type Entry = [name: string, value: Json];

const entriesOf = (value: Json): Entry[] =>
  isObject(value) ? Object.entries(value) : value === null ? [] : [['value', value]];

/** In quotes unless it is plain, so that no text passes for a further field. */
const wordOf = (value: Json): string =>
  typeof value === 'string' && /^[\p{L}\p{N}_./@+-]+( [\p{L}\p{N}_./@+-]+)*$/u.test(value)
    ? value
    : JSON.stringify(value);

const pairsOf = (entries: Entry[]): string[] => entries.map(([name, value]) => `${wordOf(name)}: ${wordOf(value)}`);

/** A field is said once: by its column, or else by the preview, or else by the arguments. */
function detailsOf({ payee, amount, preview, args }: OpenRequest): (string | null)[] {
  const said = new Set(
    pairsOf(entriesOf({ payee, amount: amount?.value ?? null, currency: amount?.currency ?? null })),
  );
  return [preview, args].map((part) => {
    const fresh = pairsOf(entriesOf(part)).filter((pair) => !said.has(pair));
    for (const pair of fresh) said.add(pair);
    return fresh.join(', ') || null;
  });
}

const dueCell = ({ kind, dueAt }: OpenRequest): string | undefined =>
  kind === 'approval' ? (dueAt?.replace(/T00:00:00\.000Z|:\d\d\.\d+(?=Z)/, '') ?? 'now') : undefined;

function remarksOn(request: OpenRequest): Field[] {
  const { kind, payee, editors } = request;
  return [
    // Approvals mostly share one reason. A doubt's has the key to look for at the provider.
    ['  Why', kind === 'approval' ? null : request.detail],
    ['  Whole payee', payee && excerpt(payee, PAYEE_CHARS) !== payee ? payee : null],
    ['  Account', accountOf(request)],
    ['  Keys', request.businessKeys?.join(', ')],
    ['  Edited by', editors?.join(', ')],
    ['  Signed by', signersOf(request).join(', ') || null],
    ['  Notice', noticesOf(request)],
  ];
}

/** Numbered from 1. On a screen that is too narrow for them, the preview and the arguments go under their row. */
export function requestTable(requests: OpenRequest[]): string[] {
  if (requests.length === 0) return [];
  const details = requests.map(detailsOf);
  const heading = ['#', 'PAYEE', 'AMOUNT', 'DUE', 'TOOL', 'REQUEST'];
  const rows = requests.map((request, index) => {
    const { payee, tool, kind, id } = request;
    return [index + 1, payee && excerpt(payee, PAYEE_CHARS), amountCell(request), dueCell(request), tool ?? kind, id];
  });
  const wideRows = rows.map((row, index) => [...row, ...(details[index] ?? [])]);
  const wide = table([[...heading, 'PREVIEW', 'ARGUMENTS'], ...wideRows], [AMOUNT_COLUMN]);
  const fits = wide.every((line) => cellsOf(line) <= (screen().columns || WIDEST_TABLE));
  const [top = '', ...lines] = fits ? wide : table([heading, ...rows], [AMOUNT_COLUMN]);
  return [
    ...folded(top),
    ...requests.flatMap((request, index) => {
      const [preview, args] = fits ? [] : (details[index] ?? []);
      return [
        ...folded(lines[index] ?? ''),
        ...labelled([['  Preview', preview], ['  Arguments', args], ...remarksOn(request)]),
      ];
    }),
  ];
}

type Total = Money & { requests: number };

export function totalsOf(requests: OpenRequest[]): Total[] {
  const amounts = requests.flatMap(({ amount }) => amount ?? []);
  return [...new Set(amounts.map(({ currency }) => currency))].sort().map((currency) => {
    const minors = amounts.filter((amount) => amount.currency === currency).map(toMinor);
    const sum = minors.reduce((total, minor) => total + minor);
    return { ...fromMinor(sum, currency), requests: minors.length };
  });
}

export function totalFields(requests: OpenRequest[]): Field[] {
  const withoutAmount = requests.filter(({ amount }) => !amount).length;
  return [
    ['Total', totalsOf(requests).map((total) => `${formatMoney(total)} in ${total.requests} of them`)],
    ['No amount', withoutAmount > 0 ? String(withoutAmount) : null],
  ];
}

/** Each text once, with its count. The rarest come last, where the one that differs from 299 others is seen. */
export function tally(texts: string[]): string[] {
  const counts = new Map<string, number>();
  for (const text of texts) counts.set(text, (counts.get(text) ?? 0) + 1);
  return [...counts].sort(([, a], [, b]) => b - a).map(([text, count]) => `${count} x ${text}`);
}
