// One `Ntry` of a camt message, held against the transactions that it lists.
import { formatMoney, fromMinor, type Money, toMinor } from '../protocol/money.js';
import { readAmount } from './amount.js';
import { copied } from './input.js';
import { wordsIn } from './references.js';
import { asField, type Direction, type Entry, feeByWord, type Movement, signed, signedText } from './statement.js';
import type { Block } from './xml.js';

const PAYERS_TEXT = [
  'Refs/EndToEndId',
  'Refs/InstrId',
  'RmtInf/Ustrd',
  'RmtInf/Strd/CdtrRefInf/Ref',
  'RmtInf/Strd/AddtlRmtInf',
  'AddtlTxInf',
  'AddtlNtryInf',
];
const OTHER_TEXT = /^((Refs|RmtInf|RtrInf)\/|NtryRef$|NtryDtls\/Btch\/(MsgId|PmtInfId)$)/;
const AMOUNTS = ['Amt', 'AmtDtls/TxAmt/Amt', 'AmtDtls/CntrValAmt/Amt', 'AmtDtls/InstdAmt/Amt'];
const CHARGES = ['Chrgs/TtlChrgsAndTaxAmt', 'Chrgs/Rcrd/Amt', 'Chrgs/Amt'];
const FEE_CODES = ['BkTxCd/Domn/Fmly/Cd', 'BkTxCd/Domn/Fmly/SubFmlyCd', 'BkTxCd/Prtry/Cd'];
const FEE_CODE = /^(CHRG|FEES|COMM|COMT|N?CHG|N?COM)\b/;

/** One `TxDtls`, or the entry's own fields. */
export interface Transaction extends Pick<Movement, 'line' | 'text' | 'fee' | 'counterparty'> {
  direction: Direction | undefined;
  /** From the amount that was booked to the one that was ordered. */
  amounts: Money[];
  charges: Money[];
}

/** Each amount at the path, since a field may repeat. */
export function amountsAt({ fields }: Block, path: string): Money[] {
  const texts = fields.get(path)?.split(' ');
  if (!texts) return [];
  const currencies = fields.get(`${path}@Ccy`)?.split(' ') ?? [];
  return texts.map((text, at) => {
    if (!currencies[at]) throw new Error('an Amt has no Ccy');
    const { value, currency, negative } = readAmount(text, currencies[at], '.');
    if (negative) throw new Error('an Amt is negative, and only CdtDbtInd may give the direction');
    return { value, currency };
  });
}

/** A reversal's indicator already gives its own direction, so `RvslInd` changes nothing. */
export function directionOf({ fields }: Block): Direction | undefined {
  const code = fields.get('CdtDbtInd');
  if (code === undefined) return undefined;
  if (code !== 'DBIT' && code !== 'CRDT') throw new Error(`CdtDbtInd is "${code}", and not DBIT or CRDT`);
  return code === 'DBIT' ? 'debit' : 'credit';
}

/** A bank may give a counter value to five decimals, or in a withdrawn currency. The entry's own amount then counts. */
function readableAt(block: Block, path: string): Money[] {
  try {
    return amountsAt(block, path);
  } catch {
    return [];
  }
}

export function transactionOf(block: Block): Transaction {
  const { line, fields } = block;
  const payers = asField(PAYERS_TEXT.map((path) => fields.get(path)));
  const otherPaths = [...fields.keys()].filter((path) => OTHER_TEXT.test(path) && !PAYERS_TEXT.includes(path));
  const others = asField(otherPaths.map((path) => fields.get(path)));
  return {
    line,
    // A direct debit carries the references of whoever collects it.
    text: copied(fields.has('Refs/MndtId') ? `\t${payers} ${others}` : `${payers}\t${others}`),
    fee: FEE_CODES.some((path) => FEE_CODE.test(fields.get(path) ?? '')) ? 'coded' : feeByWord(payers),
    counterparty: copied(fields.get('RltdPties/CdtrAcct/Id/IBAN') ?? fields.get('RltdPties/CdtrAcct/Id/Othr/Id')),
    direction: directionOf(block),
    amounts: AMOUNTS.flatMap((path) => readableAt(block, path)),
    charges: readableAt(block, CHARGES.find((path) => fields.has(path)) ?? ''),
  };
}

function isBooked({ fields }: Block): boolean {
  const status = fields.get('Sts/Cd') ?? fields.get('Sts') ?? fields.get('Sts/Prtry') ?? 'BOOK';
  if (/^(BOOK|PDNG|INFO|FUTR)$/.test(status)) return status === 'BOOK';
  throw new Error(`the status "${status}" is not BOOK, PDNG, INFO or FUTR`);
}

const hasReference = ({ text }: Transaction): boolean =>
  wordsIn(text).some(({ field, hex }) => field === 0 && /[a-f]/.test(hex));

/** Undefined for an entry of one transaction, and null for a batch that does not say how many it has. */
function batchSizeOf({ fields }: Block, own: Transaction, details: Transaction[]): number | null | undefined {
  const stated = (fields.get('NtryDtls/Btch/NbOfTxs') ?? '0').split(' ').reduce((sum, each) => sum + Number(each), 0);
  const size = Math.max(stated || 0, details.length);
  if (size > 1) return size;
  const isBatch =
    !stated &&
    ![own, ...details].some(hasReference) &&
    [...fields.keys()].some((path) => path.startsWith('NtryDtls/Btch/'));
  return isBatch ? null : undefined;
}

const chargesOf = (transactions: Transaction[], currency: string): bigint =>
  transactions
    .flatMap(({ charges }) => charges)
    .reduce((sum, charge) => sum + (charge.currency === currency ? toMinor(charge) : 0n), 0n);

/** Whether charges are why `booked` is less than `due`. The entry and its transactions may each list the same ones. */
function chargesExplain(
  due: bigint,
  booked: bigint,
  currency: string,
  own: Transaction,
  parts: Transaction[],
): boolean {
  const ofEntry = chargesOf([own], currency);
  const ofParts = chargesOf(parts, currency);
  return [0n, ofEntry, ofParts, ofEntry + ofParts].includes(due - booked);
}

/**
 * An instructed amount that differs from the booked one counts only if a currency or charges explain it. Otherwise it
 * would hide a wrong booking.
 */
function instructedOf(booked: Pick<Movement, 'amount' | 'direction'>, own: Transaction, part: Transaction) {
  const { amount, direction } = booked;
  const ordered = part.amounts.at(-1) ?? own.amounts.at(-1);
  if (!ordered || ordered.currency !== amount.currency) return ordered;
  const due = signed({ amount: ordered, direction });
  const parts = part === own ? [] : [part];
  return due !== signed(booked) && chargesExplain(due, signed(booked), amount.currency, own, parts)
    ? ordered
    : undefined;
}

function joinedText(transactions: Transaction[]): string {
  const fields = transactions.map(({ text }) => text.split('\t'));
  return [0, 1].map((field) => asField(fields.map((each) => each[field]))).join('\t');
}

/** Reads an entry, and gives a flaw too if its details and charges do not come to its amount. */
export function entryOf(block: Block, parts: Transaction[]): { entry: Entry; flaw?: string } {
  const { line, fields } = block;
  const own = transactionOf(block);
  const [amount] = amountsAt(block, 'Amt');
  const { direction } = own;
  if (!amount || !direction) throw new Error('an entry needs its Amt and its CdtDbtInd');
  const { currency } = amount;
  const booked = isBooked(block);
  const bankId = fields.get('AcctSvcrRef')?.replace(/^(NONREF|NOTPROVIDED)$/, '');
  const day = (fields.get('BookgDt/Dt') ?? fields.get('BookgDt/DtTm'))?.slice(0, 10);
  const entry: Entry = { line, direction, amount, booked, text: own.text, fee: own.fee, day, bankId: copied(bankId) };

  const inCurrency = ({ amounts }: Transaction) => amounts.find((each) => each.currency === currency);
  const movementOf = (part: Transaction, moved: Pick<Movement, 'amount' | 'direction'>): Movement => ({
    line: part.line,
    direction: moved.direction,
    amount: moved.amount,
    instructed: instructedOf(moved, own, part),
    booked,
    text: part.text,
    fee: own.fee === 'coded' ? own.fee : (part.fee ?? own.fee),
    counterparty: part.counterparty,
  });
  const flawOf = (sum: bigint): string =>
    `The entry is a ${direction} of ${formatMoney(amount)}, and its details come to ${signedText(direction === 'debit' ? -sum : sum, currency)}. No charges explain that.`;

  const size = batchSizeOf(block, own, parts);
  if (size === undefined) {
    const [part = own] = parts;
    const stated = { amount: inCurrency(part) ?? amount, direction: part.direction ?? direction };
    const addsUp = chargesExplain(signed(stated), signed(entry), currency, own, parts);
    const only = movementOf(part, addsUp ? stated : entry);
    if (part !== own) only.text = entry.text = joinedText([part, own]);
    entry.counterparty = only.counterparty;
    entry.details = [only];
    return addsUp ? { entry } : { entry, flaw: flawOf(signed(stated)) };
  }

  // A lone detail with no reference describes the whole batch, and none of its payments.
  const listed = parts.length > 1 ? parts : parts.filter(hasReference);
  const details = listed.flatMap((part) => {
    const stated = inCurrency(part) ?? part.amounts[0];
    return stated ? movementOf(part, { amount: stated, direction: part.direction ?? direction }) : [];
  });
  entry.details = details;
  if (details.some((detail) => detail.amount.currency !== currency)) return { entry };
  const sum = details.reduce((total, detail) => total + signed(detail), 0n);
  if (details.length === size) {
    return chargesExplain(sum, signed(entry), currency, own, parts) ? { entry } : { entry, flaw: flawOf(sum) };
  }

  const rest = direction === 'debit' ? sum - signed(entry) : signed(entry) - sum;
  if (rest <= 0n) return details.length > 0 ? { entry, flaw: flawOf(sum) } : { entry };
  const count = size && size - details.length;
  const unpriced = listed.filter(({ amounts }) => amounts.length === 0);
  const named = unpriced.length === count && unpriced.every(hasReference);
  details.push({
    line,
    direction,
    amount: fromMinor(rest, currency),
    booked,
    text: named ? joinedText(unpriced) : '',
    batchOf: named ? undefined : count,
  });
  return { entry };
}
