// SWIFT's MT940, with the German and the Dutch ways of filling field 86.

import { type Money, toMoney } from '../protocol/money.js';
import { excerpt } from '../protocol/text.js';
import { type Budget, linesIn, within } from './input.js';
import { shortDay } from './period.js';
import { asField, type Balance, type Entry, feeByWord, newStatement, type Statement, signed } from './statement.js';

const MAX_FIELD_LINES = 1000;
const BALANCE = /^([CD])(\d{6})([A-Z]{3})(\d+(?:[,.]\d*)?)$/;
/** Value date, booking date, direction, funds code, amount, type and references. */
const STATEMENT_LINE = /^(\d{6})(\d{4}| {4})?(R?[CD])[A-Z ]?(\d+(?:[,.]\d*)?)[A-Z]([A-Z\d ]{0,3})(.*)$/;
const FEE_TYPE = /^(CHG|COM|BRF)$/;
const DIRECT_DEBIT = /MREF\+|\/MARF\//;
const COUNTERPARTY = /\/(?:CNTP|IBAN)\/([A-Z\d]+)\//;

interface Field {
  line: number;
  tag: string;
  lines: string[];
}

/** The lines around a message, such as SWIFT's blocks and a bank's own header, are left out. */
function* fieldsIn(text: string): Generator<Field> {
  let field: Field | undefined;
  let amongEntries = false;
  for (const [line, content] of linesIn(text)) {
    const [, tag, rest = ''] = /^(?:.*\{4:|[\p{Cc}\ufeff ]*):(\d\d[A-Z]?|NS):(.*)/u.exec(content) ?? [];
    // The rest of a wrapped time, such as `:20:33`, looks like a tag.
    const isTag = tag && (!amongEntries || /^(6\d\w?|86|NS)$/.test(tag));
    if (isTag && /^6[02]/.test(tag)) amongEntries = tag.startsWith('60');
    if (isTag || (!amongEntries && /^-(\}.*|\W*)$/.test(content))) {
      if (field) yield field;
      field = isTag ? { line, tag, lines: [rest] } : undefined;
    } else if (field && content.trim()) {
      if (field.lines.push(content) > MAX_FIELD_LINES)
        throw new Error(`line ${field.line}: the field has more than ${MAX_FIELD_LINES} lines`);
    }
  }
  if (field) yield field;
}

const moneyOf = (text: string, currency: string): Money =>
  toMoney({ value: text.replace(',', '.').replace(/\.$/, ''), currency });

function balanceOf(text: string): Balance {
  const [, mark, day = '', currency = '', digits = ''] = BALANCE.exec(text) ?? [];
  if (!mark) throw new Error(`"${excerpt(text, 40)}" is not a balance such as C260331EUR1250,00`);
  const minor = signed({ amount: moneyOf(digits, currency), direction: mark === 'D' ? 'debit' : 'credit' });
  // An account's first statement has no day before it.
  return { minor, currency, day: day === '000000' ? undefined : shortDay(day) };
}

/** The booking date has no year, and may lie across New Year from the value date. */
function bookingDay(valueDay: string, monthAndDay: string | undefined): string {
  if (!monthAndDay?.trim()) return shortDay(valueDay);
  const monthsApart = Number(valueDay.slice(2, 4)) - Number(monthAndDay.slice(0, 2));
  const year = Number(valueDay.slice(0, 2)) + Math.round(monthsApart / 12);
  return shortDay(`${String(year).padStart(2, '0')}${monthAndDay}`);
}

/** German banks cut field 86 into numbered parts, such as `?20`, wherever 27 characters end. */
function readNarrative(narrative: string): { text: string; counterparty: string | undefined } {
  const separator = /^\d{3}([^\w\s])\d\d/.exec(narrative)?.[1];
  if (!separator) return { text: narrative, counterparty: COUNTERPARTY.exec(narrative)?.[1] };
  const parts = narrative.split(new RegExp(`\\${separator}(?=\\d\\d)`)).slice(1);
  const joined = (numbers: RegExp): string => parts.map((part) => (numbers.test(part) ? part.slice(2) : '')).join('');
  return {
    text: `${joined(/^00/)} | ${joined(/^(2|6[0-3])/).replace(/(EREF|KREF|MREF|CRED|SVWZ|ABWA)\+/g, ' $&')}`,
    counterparty: joined(/^38/) || (separator === '?' && joined(/^31/)) || undefined,
  };
}

function entryOf({ line, lines }: Field, narrative: string, currency: string): Entry {
  const [first = '', ...more] = lines;
  const [, valueDay = '', booked, mark, digits = '', type = '', references = ''] = STATEMENT_LINE.exec(first) ?? [];
  if (!mark) throw new Error(`"${excerpt(first, 40)}" is not a statement line such as 260331D1250,00NTRFNONREF`);
  const [payers, banks] = references.split('//');
  const { text, counterparty } = readNarrative(narrative);
  const [, orderedIn, ordered] = /\/OCMT\/([A-Z]{3})(\d+,\d*)/.exec(asField([...more, narrative])) ?? [];
  const written = asField([payers, text]);
  const others = asField([banks, ...more]);
  return {
    line,
    // `RC` takes a credit back, and `RD` a debit.
    direction: mark === 'D' || mark === 'RC' ? 'debit' : 'credit',
    amount: moneyOf(digits, currency),
    instructed: ordered && orderedIn && orderedIn !== currency ? moneyOf(ordered, orderedIn) : undefined,
    booked: true,
    // A direct debit carries the references of whoever collects it.
    text: type === 'DDT' || DIRECT_DEBIT.test(text) ? `\t${written} ${others}` : `${written}\t${others}`,
    fee: FEE_TYPE.test(type) ? 'coded' : feeByWord(text),
    counterparty: counterparty ?? /^[A-Z]{2}\d\d[A-Z\d]{11,30}$/.exec(more[0]?.trim() ?? '')?.[0],
    day: bookingDay(valueDay, booked),
  };
}

export function readMt940(text: string, budget: Budget): Statement[] {
  const statements: Statement[] = [];
  let account = '';
  let statedPage = 0;
  let ended = false;
  let open: Statement | undefined;
  let waiting: { field: Field; narrative: string } | undefined;

  function endEntry(): void {
    if (!waiting || !open?.opening) return;
    const { field, narrative } = waiting;
    const { currency } = open.opening;
    open.entries.push(within(`line ${field.line}`, () => entryOf(field, narrative, currency)));
    waiting = undefined;
  }

  function read(field: Field): void {
    const { line, tag, lines } = field;
    const value = lines[0]?.trim() ?? '';
    if (tag === '20') ended = false;
    else if (tag.startsWith('25')) account = value;
    else if (tag.startsWith('28')) statedPage = Number(value.split('/')[1] ?? 0);
    else if (/^60[FM]?$/.test(tag)) {
      if (open) throw new Error('a statement starts, and the one before has no closing balance');
      budget.spend('statements');
      const number = tag !== '60M' ? 1 : statedPage > 1 ? statedPage : (statements.at(-1)?.page?.number ?? 1) + 1;
      const page = { series: account, number, last: false };
      open = newStatement({ line, format: 'MT940', account, page, opening: balanceOf(value) });
    } else if (tag === '61') {
      if (!open) throw new Error('an entry stands outside of an opening and a closing balance');
      budget.spend('transactions');
      waiting = { field, narrative: '' };
    } else if (/^62[FM]?$/.test(tag)) {
      if (!open?.page) throw new Error('a closing balance has no opening balance');
      open.page.last = tag !== '62M';
      statements.push({ ...open, closing: balanceOf(value) });
      open = undefined;
      ended = true;
    }
  }

  for (const field of fieldsIn(text)) {
    if (field.tag !== '86' && field.tag !== 'NS') endEntry();
    // Lines break in the middle of words.
    else if (waiting) waiting.narrative += field.lines.join('');
    within(`line ${field.line}`, () => read(field));
  }
  if (open || !ended) throw new Error('the MT940 is cut off: it has no closing balance');
  return statements;
}
