// ISO 20022's camt.052, camt.053 and camt.054.

import type { Period } from '../protocol/report.js';
import { amountsAt, directionOf, entryOf, type Transaction, transactionOf } from './camt-entry.js';
import { type Budget, copied, within } from './input.js';
import { DAY_MS, timeOf } from './period.js';
import { type Balance, type Entry, type Flaw, newStatement, type Statement, signed } from './statement.js';
import { type Block, readBlocks } from './xml.js';

const MESSAGES = {
  Rpt: { format: 'camt.052', kind: 'report' },
  Stmt: { format: 'camt.053', kind: 'statement' },
  Ntfctn: { format: 'camt.054', kind: 'notification' },
} as const;

function balanceOf(block: Block): Balance | undefined {
  const [amount] = amountsAt(block, 'Amt');
  if (!amount) return undefined;
  const day = (block.fields.get('Dt/Dt') ?? block.fields.get('Dt/DtTm'))?.slice(0, 10);
  if (day) timeOf(day);
  return { minor: signed({ amount, direction: directionOf(block) ?? 'credit' }), currency: amount.currency, day };
}

function statedPeriod({ fields }: Block, closing: Balance | undefined): Period {
  const from = fields.get('FrToDt/FrDtTm');
  const to = fields.get('FrToDt/ToDtTm');
  const since = from ? new Date(timeOf(from)) : undefined;
  if (!to) return { since };
  // Some banks end the period at the first instant of its last day, and most at the last second.
  const wholeDay = !/T(?!00:00:00)/.test(to) && (to === from || to.slice(0, 10) === closing?.day);
  const lastSecond = /:59:59/.test(to);
  return { since, until: new Date(Math.floor(timeOf(to) / 1000) * 1000 + (wholeDay ? DAY_MS : lastSecond ? 1000 : 0)) };
}

function pageOf({ fields }: Block, series: string): Statement['page'] {
  const at = (name: string) => [...fields].find(([path]) => path.endsWith(`Pgntn/${name}`))?.[1];
  const number = Number(at('PgNb'));
  const last = /^(true|1|yes)$/i.test(at('LastPgInd') ?? '');
  return number > 1 || (number === 1 && !last) ? { series, number, last } : undefined;
}

/** The bank may count its pending entries or not. */
function countFlaws({ line, fields }: Block, entries: Entry[]): Flaw[] {
  const stated = Number(fields.get('TxsSummry/TtlNtries/NbOfNtries') ?? entries.length);
  if (stated === entries.length || stated === entries.filter(({ booked }) => booked).length) return [];
  return [{ line, detail: `Its summary counts ${stated} entries, and it has ${entries.length}.` }];
}

const sizeOf = ({ text, counterparty = '' }: Entry | Transaction): number => text.length + counterparty.length;

export function readCamt(bytes: Uint8Array, budget: Budget): Statement[] {
  const statements: Statement[] = [];
  const balances = new Map<string, Balance | undefined>();
  const parts: Transaction[] = [];
  const entries: Entry[] = [];
  const flaws: Flaw[] = [];
  let header: Block | undefined;
  let messagePage: Statement['page'];

  function endStatement(block: Block, message: Pick<Statement, 'format' | 'kind'>): void {
    if (!block.parent?.startsWith('BkToCstmr')) return;
    budget.spend('statements');
    const { line, fields } = block;
    const account = copied(fields.get('Acct/Id/IBAN') ?? fields.get('Acct/Id/Othr/Id') ?? '');
    budget.spend('text', account.length);
    const opening = balances.get('OPBD') ?? balances.get('PRCD');
    const closing = balances.get('CLBD');
    const period = statedPeriod(block, closing);
    // A report during the day knows nothing of what was booked after it was made.
    const made = fields.get('CreDtTm') ?? header?.fields.get('CreDtTm');
    if (message.kind === 'report' && !closing && made) period.until ??= new Date(timeOf(made));
    const page = pageOf(block, account) ?? messagePage;
    if (!page) flaws.push(...countFlaws(block, entries));
    statements.push(
      newStatement({
        ...message,
        line,
        account,
        period,
        page,
        opening,
        closing,
        entries: entries.splice(0),
        flaws: flaws.splice(0),
      }),
    );
    balances.clear();
  }

  const handlers: Record<string, (block: Block) => void> = {
    GrpHdr(block) {
      header = block;
      messagePage = pageOf(block, 'message');
    },
    Bal(block) {
      const code = block.fields.get('Tp/CdOrPrtry/Cd') ?? block.fields.get('Tp/Cd') ?? '';
      if (/^(OPBD|PRCD|CLBD)$/.test(code)) balances.set(code, balanceOf(block));
    },
    TxDtls(block) {
      const part = transactionOf(block);
      if (parts.push(part) > 1) budget.spend('transactions');
      budget.spend('text', sizeOf(part));
    },
    Ntry(block) {
      const counted = parts.reduce((sum, part) => sum + sizeOf(part), 0);
      const { entry, flaw } = entryOf(block, parts.splice(0));
      budget.spend('transactions');
      budget.spend('text', Math.max(sizeOf(entry) - counted, 0) + (entry.bankId?.length ?? 0));
      entries.push(entry);
      if (flaw && entry.booked) flaws.push({ line: block.line, detail: flaw });
    },
  };
  for (const [name, message] of Object.entries(MESSAGES)) handlers[name] = (block) => endStatement(block, message);

  const placed = (handle: (block: Block) => void) => (block: Block) =>
    within(`line ${block.line}`, () => handle(block));
  readBlocks(bytes, new Map(Object.entries(handlers).map(([name, handle]) => [name, placed(handle)])));
  if (statements.length === 0) throw new Error('this XML is no camt.052, camt.053 or camt.054');
  if (entries.length > 0) throw new Error(`line ${entries[0]?.line}: the entry belongs to no statement`);
  return statements;
}
