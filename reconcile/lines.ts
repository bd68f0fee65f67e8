// Gives each line of the statements to the payments that it names.

import { addTo } from '../protocol/groups.js';
import { formatMoney, type Money, toMinor } from '../protocol/money.js';
import type { Payment } from '../protocol/report.js';
import { sameAccount } from './accounts.js';
import { type Mention, REFERENCE_CHARS, ReferenceIndex, type Word, wordsIn } from './references.js';
import { isTable, type Movement, type PlacedFlaw, type Statement } from './statement.js';

/** A movement, and where it stands. */
export interface Line extends Movement {
  statement: Statement;
}

interface Assignment {
  linesOf: Map<Payment, Line[]>;
  /** By a reference that the ledger does not have. */
  strangers: Map<string, Line[]>;
  /** Lines that name no payment. */
  unnamed: Line[];
  /** Lines that could be any one of several payments. */
  unclear: (PlacedFlaw & { payments: Payment[] })[];
}

/** Copies field by field, since a spread of movements that differ in shape is slow and large. */
function lineOf(movement: Movement, statement: Statement): Line {
  const { line, direction, amount, instructed, booked, text, fee, counterparty, batchOf } = movement;
  return { line, direction, amount, instructed, booked, text, fee, counterparty, batchOf, statement };
}

function* movementsOf(statements: Statement[]): Generator<[Movement, Statement]> {
  for (const statement of statements) {
    for (const entry of statement.entries) for (const movement of entry.details ?? [entry]) yield [movement, statement];
  }
}

/** How the references start that the statements may hold, beyond those of the payments that are `known`. */
export function prefixesToLookUp(statements: Statement[], known: Payment[]): Set<string> {
  const index = new ReferenceIndex(known);
  const prefixes = new Set<string>();
  for (const [{ text }] of movementsOf(statements))
    for (const prefix of index.prefixesToLookUp(text)) prefixes.add(prefix);
  return prefixes;
}

/** The sum in minor units. Undefined unless all the items are in `currency`. */
export function totalOf(items: { amount: Money | null }[], currency: string): bigint | undefined {
  if (items.some(({ amount }) => amount?.currency !== currency)) return undefined;
  return items.reduce((sum, { amount }) => sum + (amount ? toMinor(amount) : 0n), 0n);
}

/** A batch's own ID may be the reference of its first payment, so what the payer wrote for this one comes first. */
function payersFirst(mentions: Mention<Payment>[], { payersFields }: Statement): Mention<Payment>[] {
  const written = mentions.filter(({ field }) => payersFields.includes(field));
  return written.length > 0 ? written : mentions;
}

const shapeOf = ({ format }: Statement, { field, hex }: Word): string => `${format} ${field} ${hex.length}`;

/** A word is a reference if it is a whole one where the payer writes, or stands and is cut like those that were found. */
function strangeReference({ text, statement }: Line, shapes: Set<string>): string | undefined {
  const { payersFields } = statement;
  return wordsIn(text).find((word) => {
    const written = payersFields.includes(word.field);
    if (word.hex.length === REFERENCE_CHARS && (written || (payersFields.length === 0 && shapes.size === 0)))
      return true;
    return (written || isTable(statement)) && shapes.has(shapeOf(statement, word)) && /[a-f]/.test(word.hex);
  })?.hex;
}

/** A column that may be either side's account is the payee's if it bears out one payment. */
function dropUnsureCounterparties(linesOf: Map<Payment, Line[]>): void {
  const borneOut = new Set<Statement>();
  for (const [{ account }, lines] of linesOf) {
    for (const { counterparty, statement } of lines) {
      if (statement.counterpartyUnsure && account && counterparty && sameAccount(account, counterparty)) {
        borneOut.add(statement);
      }
    }
  }
  for (const line of [...linesOf.values()].flat()) {
    if (line.statement.counterpartyUnsure && !borneOut.has(line.statement)) line.counterparty = undefined;
  }
}

/** The payments that the line would match by itself. */
function paidInFull({ amount, instructed = amount }: Line, payments: Payment[]): Payment[] {
  return payments.filter((payment) =>
    [amount, instructed].some((moved) => totalOf([payment], moved.currency) === toMinor(moved)),
  );
}

/** An undo's line is its original coming back. */
export function assign(statements: Statement[], ledger: Iterable<Payment>): Assignment {
  const index = new ReferenceIndex(ledger);
  const linesOf = new Map<Payment, Line[]>();
  const strangers = new Map<string, Line[]>();
  const unnamed: Line[] = [];
  const unclear: Assignment['unclear'] = [];
  const shapes = new Set<string>();
  const left: Line[] = [];
  for (const [movement, statement] of movementsOf(statements)) {
    const line = lineOf(movement, statement);
    const mentions = payersFirst(index.mentionsIn(line.text), statement);
    for (const mention of mentions) shapes.add(shapeOf(statement, mention));
    const mentioned = mentions.flatMap(({ named }) => (named.length === 1 ? named : []));
    const payments = [...new Set(mentioned.map((payment) => (payment.undoes && index.get(payment.undoes)) || payment))];
    if (statement.unsigned && mentioned.some(({ undoes }) => undoes)) line.direction = 'credit';
    const shared = payments.length > 1 && totalOf(payments, line.amount.currency) === toMinor(line.amount);
    const rivals = payments.length > 1 && !shared && line.booked ? paidInFull(line, payments) : [];
    if (rivals.length > 1) {
      const references = rivals.slice(0, 3).map(({ reference }) => reference);
      const detail = `One ${line.direction} of ${formatMoney(line.amount)} names ${rivals.length} payments of that amount, and can only be one of them: ${references.join(', ')}.`;
      unclear.push({ file: statement.file, line: line.line, detail, payments: rivals });
      continue;
    }
    for (const payment of payments) {
      addTo(linesOf, payment, shared && payment.amount ? { ...line, amount: payment.amount } : line);
    }
    if (payments.length > 0) continue;
    const [cut] = mentions;
    if (!cut) left.push(line);
    else {
      const detail = `The reference is cut to ${cut.hex}, with which ${cut.named.length} payments start.`;
      unclear.push({ file: statement.file, line: line.line, detail, payments: cut.named });
    }
  }
  for (const line of left) {
    const reference = line.booked && line.fee !== 'coded' ? strangeReference(line, shapes) : undefined;
    if (reference) addTo(strangers, reference, line);
    else unnamed.push(line);
  }
  dropUnsureCounterparties(linesOf);
  return { linesOf, strangers, unnamed, unclear };
}
