// ISO 20022's camt.053, from version 2 on.
import { limits } from '../protocol/limits.js';
import { fromMinor, type Money, toMinor } from '../protocol/money.js';
import type { Period } from '../protocol/report.js';
import { readAmount } from './amount.js';
import { candidatesIn, type Statement, type StatementLine } from './statement.js';
import { within } from './table.js';
import { type Block, readBlocks } from './xml.js';

const DAY_MS = 86_400_000;

/** What the payer wrote. The bank's own IDs are left out, since they can look like ours. */
const PAYERS_TEXT = ['Refs/EndToEndId', 'Refs/InstrId', 'RmtInf/Ustrd', 'RmtInf/Strd/CdtrRefInf/Ref', 'AddtlTxInf'];

/** Read only when it is needed, so that an odd amount in other business refuses nothing. */
type Written = { text: string; currency: string | undefined };

/** One `TxDtls`, or an entry that has none. */
interface Transaction {
  line: number;
  text: string;
  direction: StatementLine['direction'] | undefined;
  amount: Written | undefined;
  instructed: Written | undefined;
  charged: boolean;
}

function amountAt({ fields }: Block, path: string): Written | undefined {
  const text = fields.get(path);
  return text === undefined ? undefined : { text, currency: fields.get(`${path}@Ccy`) };
}

function moneyOf(written: Written): Money {
  if (!written.currency) throw new Error('an Amt has no Ccy');
  const { value, currency, negative } = readAmount(written.text, written.currency, '.');
  if (negative) throw new Error('an Amt is negative, and only CdtDbtInd may give the direction');
  return { value, currency };
}

/** A reversal's indicator already gives its own direction, so `RvslInd` changes nothing. */
function directionOf({ fields }: Block): Transaction['direction'] {
  const code = fields.get('CdtDbtInd');
  if (code === undefined) return undefined;
  if (code !== 'DBIT' && code !== 'CRDT') throw new Error(`CdtDbtInd is "${code}", and not DBIT or CRDT`);
  return code === 'DBIT' ? 'debit' : 'credit';
}

function transactionOf(block: Block, textPaths: string[]): Transaction {
  const text = textPaths.flatMap((path) => block.fields.get(path) ?? []).join(' | ');
  // A direct debit carries the references of whoever collects it.
  const mayBeOurs = !block.fields.has('Refs/MndtId') && candidatesIn(text).length > 0;
  return {
    line: block.line,
    // A copy, because a slice would keep its whole chunk of the file in memory.
    text: mayBeOurs ? structuredClone(text) : '',
    direction: directionOf(block),
    amount: amountAt(block, 'Amt') ?? amountAt(block, 'AmtDtls/TxAmt/Amt'),
    instructed: amountAt(block, 'AmtDtls/InstdAmt/Amt') ?? amountAt(block, 'AmtDtls/TxAmt/Amt'),
    charged: [...block.fields.keys()].some((path) => path.startsWith('Chrgs/')),
  };
}

function isBooked({ fields }: Block): boolean {
  const status = fields.get('Sts/Cd') ?? fields.get('Sts') ?? fields.get('Sts/Prtry') ?? 'BOOK';
  if (/^(BOOK|PDNG|INFO|FUTR)$/.test(status)) return status === 'BOOK';
  throw new Error(`the status "${status}" is not BOOK, PDNG, INFO or FUTR`);
}

/** Undefined for an entry of one transaction, and null for a batch that does not say how many it has. */
function batchSizeOf({ fields }: Block, details: Transaction[]): number | null | undefined {
  const stated = (fields.get('NtryDtls/Btch/NbOfTxs') ?? '0').split(' ').reduce((sum, each) => sum + Number(each), 0);
  const size = Math.max(stated || 0, details.length);
  if (size > 1) return size;
  const isBatch = !stated && !details[0]?.text && [...fields.keys()].some((path) => path.startsWith('NtryDtls/Btch/'));
  return isBatch ? null : undefined;
}

function addEntry(statement: Statement, block: Block, details: Transaction[]): void {
  const entry = transactionOf(block, ['AddtlNtryInf']);
  const { amount: total, direction } = entry;
  if (!total || !direction) throw new Error('an entry needs its Amt and its CdtDbtInd');
  const booked = isBooked(block);

  const add = (part: Transaction, written: Written): void => {
    const { line, text } = part;
    if (!text) {
      statement.unrelated++;
      return;
    }
    // Another instructed amount needs a cause. Without one it would hide a wrong booking.
    const explained = part.charged || entry.charged || part.instructed?.currency !== written.currency;
    const [amount, instructed] = [
      moneyOf(written),
      explained && part.instructed ? moneyOf(part.instructed) : undefined,
    ];
    statement.lines.push({ line, text, direction: part.direction ?? direction, amount, instructed, booked });
  };

  const size = batchSizeOf(block, details);
  if (size === undefined) {
    const [only = entry] = details;
    // The entry's amount can include charges, and its transaction's does not.
    add(
      { ...only, text: only.text || entry.text, instructed: only.instructed ?? entry.instructed },
      only.amount ?? total,
    );
    return;
  }

  // A lone detail with no reference describes the whole batch, and none of its payments.
  const listed = details.flatMap((part) => {
    const amount = part.amount ?? part.instructed;
    return amount && (part.text || details.length > 1) ? { part, amount } : [];
  });
  for (const { part, amount } of listed) add(part, amount);
  if (listed.length === size) return;
  if (direction === 'credit' || !booked) {
    statement.unrelated++;
    return;
  }
  const { currency, value } = moneyOf(total);
  const rest = listed
    .filter(({ amount }) => amount.currency === total.currency)
    .reduce((left, { amount }) => left - toMinor(moneyOf(amount)), toMinor({ currency, value }));
  if (rest > 0n)
    statement.batches.push({
      line: entry.line,
      amount: fromMinor(rest, currency),
      count: size && size - listed.length,
    });
}

/** A time with no offset is taken as UTC. */
function timeOf(text: string): number {
  const [, day, time = 'T00:00:00', offset = 'Z'] = /^(\d{4}-\d\d-\d\d)(T[\d:.]+)?(Z|[+-]\d\d:\d\d)?$/.exec(text) ?? [];
  const parsed = Date.parse(`${day}${time}${offset}`);
  if (!day || Number.isNaN(parsed)) throw new Error(`"${text}" is not a date such as 2026-03-31`);
  return parsed;
}

/** `FrToDt`, or else the days of the opening and the closing balance. */
function periodOf({ fields }: Block, balanceDays: Map<string, string>): Period {
  const dayOf = (code: string, daysLater: number): number | undefined => {
    const day = balanceDays.get(code);
    return day === undefined ? undefined : timeOf(day) + daysLater * DAY_MS;
  };
  const [from, to] = [fields.get('FrToDt/FrDtTm'), fields.get('FrToDt/ToDtTm')];
  const since = from ? timeOf(from) : (dayOf('OPBD', 0) ?? dayOf('PRCD', 1));
  // Some banks end the period at the first instant of its last day, and most at the last second.
  const wholeDay = to && !/T(?!00:00:00)/.test(to) && (to === from || to.slice(0, 10) === balanceDays.get('CLBD'));
  const lastSecond = to && /:59:59/.test(to);
  const until = to
    ? Math.floor(timeOf(to) / 1000) * 1000 + (wholeDay ? DAY_MS : lastSecond ? 1000 : 0)
    : dayOf('CLBD', 1);
  return {
    since: since === undefined ? undefined : new Date(since),
    until: until === undefined ? undefined : new Date(until),
  };
}

/** An end that one statement leaves open is open for the file. */
function spanOf(periods: Period[]): Period {
  const ends = (end: keyof Period): Date[] =>
    periods.every((period) => period[end])
      ? periods.flatMap((period) => period[end] ?? []).sort((a, b) => +a - +b)
      : [];
  return { since: ends('since')[0], until: ends('until').at(-1) };
}

export function readCamt(bytes: Uint8Array): Statement {
  const statement: Statement = { period: {}, lines: [], batches: [], unrelated: 0, unsigned: false };
  const periods: Period[] = [];
  const balanceDays = new Map<string, string>();
  const details: Transaction[] = [];

  const handlers: Record<string, (block: Block) => void> = {
    TxDtls: (block) => details.push(transactionOf(block, PAYERS_TEXT)),
    Ntry: (block) => addEntry(statement, block, details.splice(0)),
    Bal: ({ fields }) => {
      const [code, day] = [fields.get('Tp/CdOrPrtry/Cd'), fields.get('Dt/Dt') ?? fields.get('Dt/DtTm')];
      if (code && day) balanceDays.set(code, day.slice(0, 10));
    },
    Stmt: (block) => {
      periods.push(periodOf(block, balanceDays));
      balanceDays.clear();
    },
  };
  const bounded = (handle: (block: Block) => void) => (block: Block) =>
    within(`line ${block.line}`, () => {
      handle(block);
      const kept = statement.lines.length + statement.batches.length + details.length + periods.length;
      if (kept + statement.unrelated > limits.tableRows) {
        throw new Error(`there are more than ${limits.tableRows} transactions: ask the bank for a shorter period`);
      }
    });
  readBlocks(bytes, new Map(Object.entries(handlers).map(([name, handle]) => [name, bounded(handle)])));
  if (periods.length === 0) throw new Error('this XML is no camt.053 statement: it has no Stmt');
  return { ...statement, period: spanOf(periods) };
}
