// BAI2, in which North American banks report a day.

import { limits } from '../protocol/limits.js';
import { fromMinor } from '../protocol/money.js';
import { excerpt } from '../protocol/text.js';
import { type Budget, linesIn, within } from './input.js';
import { DAY_MS, shortDay, timeOf } from './period.js';
import { asField, type Direction, type Entry, feeByWord, newStatement, type Statement } from './statement.js';

const OPENING_LEDGER = '010';
const CLOSING_LEDGER = '015';
const NON_MONETARY = '890';
/** Overdraft, account analysis and miscellaneous fees. */
const FEE_CODES = ['564', '661', '698'];
const GROUP_STATUS: Record<string, string> = { 2: 'a deletion', 3: 'a correction', 4: 'a test' };

interface BaiRecord {
  line: number;
  code: string;
  fields: string[];
}

/**
 * The records, each joined with its continuations. Some banks put several records on a line, or wrap one with no `88`.
 */
function* recordsIn(text: string): Generator<BaiRecord> {
  let open: { line: number; text: string } | undefined;
  const closed = ({ line, text }: NonNullable<typeof open>): BaiRecord => {
    const [code = '', ...fields] = text.split(',').map((field) => field.trim());
    return { line, code, fields };
  };
  for (const [line, content] of linesIn(text)) {
    for (const piece of content.trim().split(/\/\s+(?=(?:0[123]|16|49|88|9[89]),)/)) {
      const part = piece.replace(/\/$/, '');
      if (/^(0[123]|16|49|9[89]),/.test(part)) {
        if (open) yield closed(open);
        open = { line, text: part };
      } else if (open && part) {
        open.text += part.startsWith('88,') ? part.slice(2) : ` ${part}`;
        if (open.text.length > limits.tableLineChars) {
          throw new Error(`line ${open.line}: the record is longer than ${limits.tableLineChars} characters`);
        }
      }
    }
  }
  if (open) yield closed(open);
}

function minorOf(field = ''): bigint {
  if (!/^([+-]?\d{1,24})?$/.test(field))
    throw new Error(`"${excerpt(field, 40)}" is not a whole number of minor units`);
  return BigInt(field);
}

/** Takes the funds type off the front, with the fields that belong to it. */
function skipFundsType(fields: string[]): void {
  const type = fields.shift()?.toUpperCase();
  if (type === 'V') fields.splice(0, 2);
  else if (type === 'S') fields.splice(0, 3);
  else if (type === 'D') fields.splice(0, 2 * Number(fields.shift()));
}

/** From 900 on, each bank defines its own codes, but within these ranges. */
function directionOf(code: string): Direction {
  const number = Number(code);
  if ((number >= 100 && number < 400) || (number >= 920 && number < 960)) return 'credit';
  if ((number >= 400 && number < 700) || (number >= 960 && number < 1000)) return 'debit';
  throw new Error(`the type code "${excerpt(code, 20)}" is neither a credit nor a debit of a deposit account`);
}

function entryOf({ line, fields }: BaiRecord, currency: string, day: string): Entry {
  const [code = '', digits, ...rest] = fields;
  const minor = minorOf(digits);
  if (minor < 0n) throw new Error('an amount is negative, and only the type code may give the direction');
  skipFundsType(rest);
  const [bankId, ...written] = rest;
  const text = asField(written);
  return {
    line,
    direction: directionOf(code),
    amount: fromMinor(minor, currency),
    booked: true,
    text: `${text}\t${asField([bankId])}`,
    fee: FEE_CODES.includes(code) ? 'coded' : feeByWord(text),
    day,
  };
}

export function readBai2(text: string, budget: Budget): Statement[] {
  const statements: Statement[] = [];
  let group: { day: string; currency: string; status: string | undefined; kind: Statement['kind'] } | undefined;
  let account: { statement: Statement; currency: string } | undefined;
  let ended = false;
  /** Each trailer states the sum of all amounts under it. */
  const sums = { account: 0n, group: 0n, file: 0n };

  function startAccount({ line, fields }: BaiRecord): void {
    if (!group || account) throw new Error('an account starts outside of a group, or before the last one has ended');
    budget.spend('statements');
    const [number = '', named, ...summaries] = fields;
    const { day, kind } = group;
    const { currency } = fromMinor(0n, named || group.currency);
    const period = { since: new Date(timeOf(day)), until: new Date(timeOf(day) + DAY_MS) };
    const statement = newStatement({ line, format: 'BAI2', kind, account: number, period });
    while (summaries.length > 0) {
      const [code, digits] = summaries.splice(0, 3);
      const minor = minorOf(digits);
      if (digits && code === OPENING_LEDGER) statement.opening = { minor, currency, day };
      if (digits && code === CLOSING_LEDGER) statement.closing = { minor, currency, day };
      sums.account += minor;
      skipFundsType(summaries);
    }
    statements.push(statement);
    account = { statement, currency };
  }

  function addEntry(record: BaiRecord): void {
    if (!group || !account) throw new Error('a transaction stands outside of an account');
    sums.account += minorOf(record.fields[1]);
    if (record.fields[0] === NON_MONETARY) return;
    if (group.status) throw new Error(`its group is ${group.status}, and no report: ask the bank for the whole day`);
    budget.spend('transactions');
    account.statement.entries.push(entryOf(record, account.currency, group.day));
  }

  function checkTrailer({ line, fields }: BaiRecord, of: keyof typeof sums): bigint {
    const stated = minorOf(fields[0]);
    const sum = sums[of];
    const detail = `The ${of}'s control total is ${stated}, and its amounts come to ${sum}.`;
    if (stated !== sum) statements.at(-1)?.flaws.push({ line, detail });
    sums[of] = 0n;
    return stated;
  }

  function read(record: BaiRecord): void {
    const { code, fields } = record;
    ended = code === '99';
    if (code === '03') startAccount(record);
    else if (code === '16') addEntry(record);
    else if (code === '49') {
      sums.group += checkTrailer(record, 'account');
      account = undefined;
    } else if (account) throw new Error('the account before it has no trailer (49)');
    else if (code === '02') {
      const [, , status = '', day = '', , currency, modifier] = fields;
      const kind = modifier === '1' || modifier === '3' ? 'report' : 'statement';
      group = { day: shortDay(day), currency: currency || 'USD', status: GROUP_STATUS[status], kind };
    } else if (code === '98') {
      sums.file += checkTrailer(record, 'group');
      group = undefined;
    } else if (code === '99') checkTrailer(record, 'file');
  }

  for (const record of recordsIn(text)) within(`line ${record.line}`, () => read(record));
  if (!ended) throw new Error('the BAI2 is cut off: it has no file trailer (99)');
  if (statements.length === 0) throw new Error('the BAI2 reports on no account');
  return statements;
}
