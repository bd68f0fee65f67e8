// Many requests at a glance, one line each. A signature covers more than a line holds, so each field of a preview or of
// the arguments is either shown, or is named in the legend with the reason why it is not.
import { isObject, type Json } from '../../protocol/json.js';
import { formatMoney, fromMinor, toMinor } from '../../protocol/money.js';
import type { OpenRequest } from '../../protocol/request.js';
import { noticesOf } from '../../protocol/request-view.js';
import type { PayeeGroup, Review } from '../../protocol/review.js';
import { excerpt, visible } from '../../protocol/text.js';
import { table } from '../format.js';
import { cellsOf, type Field, folded, signersOf } from './request-view.js';

const AMOUNT_COLUMN = 2;
const FIELDS_NAMED = 8;
const MINOR = 'the amount in minor units';

/** A value of a preview or of the arguments. `name` is its `path` without the places in lists. */
interface Leaf {
  path: string;
  name: string;
  value: Json;
}

/** What follows a row's columns. */
interface Detail {
  name: string;
  text: string;
}

interface Row {
  cells: (string | number | null)[];
  details: Detail[];
}

function countsOf(texts: string[]): Map<string, number> {
  const counts = new Map<string, number>();
  for (const text of texts) counts.set(text, (counts.get(text) ?? 0) + 1);
  return counts;
}

const ranked = (texts: string[]): [string, number][] => [...countsOf(texts)].sort(([, a], [, b]) => b - a);

/** Each text once, with its count. The rarest come last, where the one that differs from 299 others is seen. */
export const tally = (texts: string[]): string[] => ranked(texts).map(([text, count]) => `${count} x ${text}`);

export const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;

/** A value goes in quotes unless it is plain, so that no text passes for a further field or for a remark. */
const wordOf = (value: Json): string =>
  typeof value === 'string' && /^[\p{L}\p{N}_./@-]+( [\p{L}\p{N}_./@-]+)*$/u.test(value)
    ? value
    : JSON.stringify(value);

function leavesOf(value: Json, path = '', name = path): Leaf[] {
  const entries = isObject(value) || Array.isArray(value) ? Object.entries(value) : [];
  if (entries.length === 0) return [{ path: path || 'value', name: name || 'value', value }];
  return entries.flatMap(([key, inner]) => {
    if (Array.isArray(value)) return leavesOf(inner, `${path || 'value'}[${key}]`, `${name || 'value'}[]`);
    const step = `${path && '.'}${wordOf(key)}`;
    return leavesOf(inner, path + step, name + step);
  });
}

/** A request's fields, each with what else on its row has the same value. */
function fieldsOf(request: OpenRequest): (Leaf & { repeats?: string })[] {
  const { preview, args, payee, account, amount, dueAt, taskId } = request;
  const said = new Map<string | null | undefined, string>([
    [taskId.slice(taskId.indexOf('/') + 1), "the task's ID"],
    [payee, 'the payee'],
    [account, 'the account'],
    [dueAt?.slice(0, 10), 'the due day'],
    [amount?.currency, 'the currency'],
    [amount && String(toMinor(amount)), MINOR],
    [amount?.value, 'the amount'],
  ]);
  const leavesIn = (part: Json, path?: string): Leaf[] =>
    part === null || (isObject(part) && Object.keys(part).length === 0) ? [] : leavesOf(part, path);
  const previewed = leavesIn(preview);
  const inPreview = new Map(previewed.map(({ path, value }) => [`args.${path}`, value]));
  return [
    ...previewed.map((leaf) => ({ ...leaf, repeats: said.get(String(leaf.value)) })),
    ...leavesIn(args, 'args').map((leaf) => ({
      ...leaf,
      repeats: inPreview.get(leaf.path) === leaf.value ? "the preview's" : said.get(String(leaf.value)),
    })),
  ];
}

/** What each field repeats in most of the rows that have it. One row's quantity may equal its amount by chance. */
function meaningsOf(fields: ReturnType<typeof fieldsOf>): Map<string, string> {
  const rows = countsOf(fields.map(({ name }) => name));
  const meanings = new Map<string, string>();
  for (const meaning of new Set(fields.flatMap(({ repeats }) => repeats ?? []))) {
    const alike = countsOf(fields.flatMap(({ name, repeats }) => (repeats === meaning ? name : [])));
    for (const [name, count] of alike) if (2 * count > (rows.get(name) ?? 0)) meanings.set(name, meaning);
  }
  return meanings;
}

/** Remarks stand in brackets, which no field begins with. Those that a signer can least do without come first. */
function remarksOn(request: OpenRequest, usualTool: string | undefined): Detail[] {
  const { kind, tool, payeeId, account, newPayee, dueAt, editors, undo, files, businessKeys } = request;
  const remarks = {
    'new payee': newPayee && 'NEW',
    notice: noticesOf(request).map(wordOf).join(' '),
    undo: undo && `undoes ${undo.of.slice(0, 12)}`,
    editors: editors && `edited by ${editors.map(wordOf).join(', ')}`,
    tool: (tool ?? kind) !== usualTool && (tool ?? kind),
    due: dueAt && `due ${dueAt.replace(/T00:00:00\.000Z|:\d\d\.\d+(?=Z)/, '')}`,
    // Approvals mostly share one reason. A doubt's has the key to look for at the provider.
    why: kind !== 'approval' && wordOf(request.detail),
    account: account && `to ${wordOf(account)}`,
    'payee ID': payeeId && `payee ${wordOf(payeeId)}`,
    signers: request.signatures.length > 0 && `signed by ${signersOf(request).join(', ')}`,
    keys: businessKeys && `for ${businessKeys.map(wordOf).join(', ')}`,
    files: files && `files ${files.map(({ name }) => wordOf(name)).join(', ')}`,
  };
  return Object.entries(remarks).flatMap(([name, text]) => (text ? { name, text: `[${text}]` } : []));
}

function detailsOf(requests: OpenRequest[], payeeChars: number): { details: Detail[][]; legend: Field[] } {
  const fields = requests.map(fieldsOf);
  const meanings = meaningsOf(fields.flat());
  const tools = requests.map(({ tool, kind }) => tool ?? kind);
  const [[usualTool] = []] = ranked(tools);
  const asMoney = new Set<string>();

  const details = requests.map((request, place) => {
    const { payee, amount } = request;
    const textOf = ({ name, value }: Leaf): string => {
      const isMinor = meanings.get(name) === MINOR || /(?:\b|_)(?:cents|minor)$|Cents$|Minor$/.test(name);
      if (!amount || !isMinor || !/^\d{1,30}$/.test(String(value))) return wordOf(value);
      asMoney.add(name);
      return formatMoney(fromMinor(BigInt(String(value)), amount.currency));
    };
    const fresh = fields[place]?.filter(({ name, repeats }) => !repeats || meanings.get(name) !== repeats) ?? [];
    const isCut = payee && excerpt(payee, payeeChars) !== payee;
    return [
      ...remarksOn(request, usualTool),
      ...(isCut ? [{ name: 'whole payee', text: `[named ${wordOf(payee)}]` }] : []),
      ...fresh.map((leaf) => ({ name: leaf.name, text: `${leaf.path}: ${textOf(leaf)}` })),
    ];
  });
  const repeats = [...meanings].map(([name, meaning]) => `${name} = ${meaning}`);
  return {
    details,
    legend: [
      ['Tool', tally(tools)],
      ['Not repeated', repeats.length > 0 ? [...repeats, 'A row in which one of these differs shows it.'] : null],
      ['As money', asMoney.size > 0 ? `${[...asMoney].join(', ')}: minor units, read in the row's currency` : null],
    ],
  };
}

/** Takes out of several rows what they all have. */
function hoist(rows: Row[]): Detail[] {
  const [first, second] = rows;
  if (!first || !second) return [];
  let shared = first.details;
  for (const { details } of rows) {
    if (shared.length === 0) return [];
    const own = new Set(details.map(({ text }) => text));
    shared = shared.filter(({ text }) => own.has(text));
  }
  const said = new Set(shared.map(({ text }) => text));
  for (const row of rows) row.details = row.details.filter(({ text }) => !said.has(text));
  return shared;
}

function subtotalsOf({ totals }: PayeeGroup, rows: Row[]): Row[] {
  if (rows.length < 2 || totals.length === 0) return [];
  const details = hoist(rows);
  return totals.map((total, place) => ({
    cells: ['', `  = ${counted(total.requests, 'payment')}`, formatMoney(total)],
    details: place === totals.length - 1 ? details : [],
  }));
}

/** A detail is shown whole or not at all, since half an account would mislead. `+2` counts those that had no room. */
function fitted(start: string, details: Detail[], columns: number): { line: string; dropped: Detail[] } {
  const texts = details.map(({ text }) => visible(text));
  const whole = [start, ...texts].join('  ').trimEnd();
  if (columns === Infinity || details.length === 0 || cellsOf(whole) <= columns) return { line: whole, dropped: [] };
  let line = start;
  const dropped = details.filter((_, place) => {
    const longer = `${line}  ${texts[place]}`;
    const fits = cellsOf(`${longer}  +${details.length}`) <= columns;
    if (fits) line = longer;
    return !fits;
  });
  return { line: `${line}  +${dropped.length}`, dropped };
}

function droppedLines(names: string[]): string[] {
  if (names.length === 0) return [];
  const counts = ranked(names).map(([name, count]) => `${name} (${count})`);
  const more = counts.length > FIELDS_NAMED ? ` and ${counts.length - FIELDS_NAMED} more` : '';
  return [
    '+N counts the fields that had no room. You sign them too:',
    `${counts.slice(0, FIELDS_NAMED).join(', ')}${more}`,
    'To read them, type "show" and a number, or run with --full.',
  ];
}

/** Numbered from 1, in the order of `offered`. A line holds as much as fits into `columns`. */
export function requestTable({ offered, payees }: Review, columns = Infinity): { lines: string[]; legend: Field[] } {
  if (offered.length === 0) return { lines: [], legend: [] };
  const payeeChars = columns < 100 ? 24 : 36;
  const { details, legend } = detailsOf(offered, payeeChars);
  const payments = offered.map(({ payee, amount, id }, place) => ({
    cells: [place + 1, payee && excerpt(payee, payeeChars), amount && formatMoney(amount), id],
    details: details[place] ?? [],
  }));
  const inEach = hoist(payments).map(({ text }) => text);

  const rows: Row[] = [{ cells: ['#', 'PAYEE', 'AMOUNT', 'REQUEST'], details: [] }];
  let end = 0;
  for (const group of payees) {
    const own = payments.slice(end, end + group.requests.length);
    end += own.length;
    for (const row of [...own, ...subtotalsOf(group, own)]) rows.push(row);
  }
  // The empty cell has the column before it padded.
  const starts = table(
    rows.map(({ cells }) => [...cells, '']),
    [0, AMOUNT_COLUMN],
  );
  const fits = rows.map((row, place) => fitted(starts[place]?.slice(0, -2) ?? '', row.details, columns));
  return {
    lines: fits.flatMap(({ line }) => folded(line)),
    legend: [
      ...legend,
      ['In each', inEach],
      ['Not shown', droppedLines(fits.flatMap(({ dropped }) => dropped.map(({ name }) => name)))],
    ],
  };
}
