// Statements for tests, and a ledger in memory to hold them against.
import { createHash } from 'node:crypto';
import { strToU8, zipSync } from 'fflate';
import { combine } from '../../reconcile/combine.js';
import { readStatements } from '../../reconcile/read.js';
import { reconcile } from '../../reconcile/reconcile.js';

export const keyOf = (name) => createHash('sha256').update(name).digest('hex');
export const ref = (name) => keyOf(name).slice(0, 32);
export const [A, B, C] = ['a', 'b', 'c'].map(ref);

export const HEADER = 'reference,amount,currency';
export const MARCH = { since: new Date('2026-03-01'), until: new Date('2026-04-01') };
export const day = (text) => new Date(`2026-${text}T12:00:00Z`);

export const payment = (reference, value, more = {}) => ({
  reference,
  amount: { value, currency: 'EUR' },
  state: 'applied',
  settlement: null,
  batch: null,
  account: null,
  sentAt: day('03-10'),
  settledAt: null,
  releasedAt: null,
  undoes: null,
  rivals: [],
  ...more,
});

/** One file's content, or a list of several. */
export async function read(contents, options?) {
  const files = (Array.isArray(contents) ? contents : [contents]).map((content, at) => ({
    name: `file${at + 1}`,
    read: async () => Buffer.from(content),
  }));
  return combine(await readStatements(files, options));
}

export const flawsIn = async (contents, options?) => (await read(contents, options)).flaws.map(({ detail }) => detail);

/** In March, unless the files give their own period. */
export async function against(ledger, contents, options?) {
  const record = await read(contents, options);
  const coverage = record.coverage.since ? record.coverage : MARCH;
  return reconcile({ ...record, coverage }, { expected: ledger, mentioned: [] });
}

/** What is not zero or empty, with each difference as its kind. */
export async function summary(ledger, contents, options?) {
  const { differences, ...rest } = await against(ledger, contents, options);
  return [
    ...Object.entries(rest).map(([name, found]) => `${found.length ?? found} ${name}`),
    ...differences.map(({ kind }) => kind),
  ]
    .filter((part) => !part.startsWith('0 '))
    .join(', ');
}

export const transaction = (reference, amount?, more = '') =>
  `<TxDtls><Refs><EndToEndId>${reference}</EndToEndId></Refs>${amount ? `<Amt Ccy="EUR">${amount}</Amt>` : ''}${more}</TxDtls>`;

export const entry = (amount, details, { direction = 'DBIT', status = 'BOOK', more = '' } = {}) =>
  `<Ntry><Amt Ccy="EUR">${amount}</Amt><CdtDbtInd>${direction}</CdtDbtInd>${more}<Sts><Cd>${status}</Cd></Sts>
  <NtryDtls>${details}</NtryDtls></Ntry>`;

export const batch = (count) => `<Btch><NbOfTxs>${count}</NbOfTxs></Btch>`;

export const balance = (code, amount, date) =>
  `<Bal><Tp><CdOrPrtry><Cd>${code}</Cd></CdOrPrtry></Tp><Amt Ccy="EUR">${Math.abs(amount)}</Amt><CdtDbtInd>${amount < 0 ? 'DBIT' : 'CRDT'}</CdtDbtInd><Dt><Dt>2026-${date}</Dt></Dt></Bal>`;

const IN_MARCH = '<FrToDt><FrDtTm>2026-03-01T00:00:00Z</FrDtTm><ToDtTm>2026-03-31T23:59:59Z</ToDtTm></FrToDt>';
const ELEMENTS = {
  52: ['BkToCstmrAcctRpt', 'Rpt'],
  53: ['BkToCstmrStmt', 'Stmt'],
  54: ['BkToCstmrDbtCdtNtfctn', 'Ntfctn'],
};

export function camt(entries, head = IN_MARCH, { type = 53, account = '1111', header = '' } = {}) {
  const [message, statement] = ELEMENTS[type];
  return `<?xml version="1.0" encoding="UTF-8"?>
<Document xmlns="urn:iso:std:iso:20022:tech:xsd:camt.0${type}.001.08"><${message}><GrpHdr>${header}</GrpHdr><${statement}><Acct><Id><Othr><Id>${account}</Id></Othr></Id></Acct>${head}
${entries.join('\n')}
</${statement}></${message}></Document>`;
}

export const zip = (files, options?) =>
  zipSync(
    Object.fromEntries(
      Object.entries(files).map(([name, data]) => [name, typeof data === 'string' ? strToU8(data) : data]),
    ),
    options,
  );

/** A number is given as `{ stored }`, in the digits that a spreadsheet keeps of it. */
export function sheet(rows) {
  const cell = (value, address) =>
    value.stored
      ? `<c r="${address}"><v>${value.stored}</v></c>`
      : `<c r="${address}" t="inlineStr"><is><t>${value}</t></is></c>`;
  const row = (cells, at) =>
    `<row r="${at + 1}">${cells.map((value, place) => cell(value, `${String.fromCharCode(65 + place)}${at + 1}`)).join('')}</row>`;
  return rows.map(row).join('');
}

export function workbook(sheets, more = {}, names = []) {
  const types = 'http://schemas.openxmlformats.org/officeDocument/2006/relationships';
  const each = (write) => sheets.map((_, at) => write(at + 1)).join('');
  return zip({
    'xl/workbook.xml': `<workbook xmlns:r="${types}"><sheets>${each((n) => `<sheet name="${names[n - 1] ?? `S${n}`}" sheetId="${n}" r:id="r${n}"/>`)}</sheets></workbook>`,
    'xl/_rels/workbook.xml.rels': `<Relationships>${each((n) => `<Relationship Id="r${n}" Type="${types}/worksheet" Target="worksheets/sheet${n}.xml"/>`)}</Relationships>`,
    ...Object.fromEntries(
      sheets.map((rows, at) => [
        `xl/worksheets/sheet${at + 1}.xml`,
        `<worksheet><sheetData>${rows}</sheetData></worksheet>`,
      ]),
    ),
    ...more,
  });
}
