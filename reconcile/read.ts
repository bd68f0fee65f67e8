// Tells a file's format by its content, whatever the file is called.

import { limits } from '../protocol/limits.js';
import { readBai2 } from './bai2.js';
import { readCamt } from './camt.js';
import { layoutOf, NoColumns } from './columns.js';
import { Budget, decoderOf, errorAt, within } from './input.js';
import { readMt940 } from './mt940.js';
import { mayHoldReference } from './references.js';
import { readRows, type TableOptions } from './rows.js';
import type { Statement } from './statement.js';
import { type Grid, gridsOf } from './table.js';
import { type Member, membersOf } from './zip.js';

const HEAD_BYTES = 4096;
/** A ZIP of a month's ZIPs of workbooks. */
const ARCHIVE_DEPTH = 3;

/** Formats that are not read, each known by how a file starts, so that the error can name it. */
const REFUSED: [string, RegExp][] = [
  ['a PDF', /^%PDF-/],
  ['an old Excel workbook (.xls), or one with a password', /^\ufffd+\p{Cc}\u0871\p{Cc}/u],
  ['a gzip archive', /^\p{Cc}\ufffd\p{Cc}/u],
  ['a 7z or RAR archive', /^(7z\ufffd|Rar!)/],
  ['a tar archive', /^[^\n]{257}ustar/],
  ['an image', /^(\ufffdPNG|\ufffd{4}.{2}(JFIF|Exif))/s],
  ['encrypted with PGP', /^-----BEGIN PGP/],
  ['OFX or QFX', /^\s*OFXHEADER|<OFX>|<\?OFX/i],
  ['QIF', /^\s*!(Type:|Account|Option)/i],
  ['a web page, though it may be named .xls', /^\s*(<\?xml[^>]*>\s*)?<(!DOCTYPE html|html|table|meta)/i],
  ['an Excel 2003 XML workbook', /urn:schemas-microsoft-com:office:spreadsheet/],
  ['a payment order (pain.001 or pain.008)', /<(\w+:)?Cstmr(CdtTrf|DrctDbt)Initn/],
  ['a status report (pain.002)', /<(\w+:)?CstmrPmtStsRpt/],
  ['an interim report (MT942)', /^:34F:/m],
  ['a payment order (MT101 or MT103)', /^:32[AB]:/m],
  ['an ACH file (Nacha)', /^101[ \d]{20}\d{6}.{5}094101/],
  ['CODA', /^00000\d{9}05.{111}2\s*$/m],
  ['Norma 43', /^11\d{30}[12]\d{17}/],
  ['CFONB 120', /^01\d{5}.{4}\d{5}[A-Z]{3}\d.{100}\s*$/m],
  ['JSON', /^\s*(\{\s*"|\[\s*[{\]])/],
];
const REFUSED_ARCHIVES: [string, string][] = [
  ['an OpenDocument file (.ods)', 'META-INF/manifest.xml'],
  ['a binary Excel workbook (.xlsb)', 'xl/workbook.bin'],
  ['a Word document', 'word/document.xml'],
  ['a Numbers document', 'Index/Document.iwa'],
];

interface StatementFile {
  name: string;
  read(): Promise<Buffer>;
}

function refuse(format: string): never {
  throw new Error(`this is ${format}, which is not read: use camt, MT940, BAI2, CSV or xlsx`);
}

function readPlain(bytes: Buffer, options: TableOptions, budget: Budget): Statement[] {
  const head = decoderOf(bytes).decode(bytes.subarray(0, HEAD_BYTES));
  if (!head.trim() && bytes.length <= HEAD_BYTES) throw new Error('the file is empty');
  for (const [format, start] of REFUSED) if (start.test(head)) refuse(format);
  if (/^\s*</.test(head)) return readCamt(bytes, budget);
  if (/\0[^\0]\0/.test(head)) throw new Error('this is no text in UTF-8: save the file as "CSV UTF-8"');
  if (bytes.length > limits.statementTextBytes) {
    throw new Error(`a CSV, MT940 or BAI2 file may have ${limits.statementTextBytes / 2 ** 20} MiB at most: split it`);
  }
  const text = decoderOf(bytes).decode(bytes);
  const isMt940 = /(^|\{4:)\W*:20:/m.test(head) && /^\s*:25P?:/m.test(head);
  const isBai2 = /^\s*01,[^,]*,[^,]*,\d{6},/.test(head) && /(^|\/\s+)02,/m.test(head);
  if (!isMt940 && !isBai2) return readRows('CSV', layoutOf(gridsOf(text), options.columns), options, budget);
  budget.spend('text', text.length);
  return isMt940 ? readMt940(text, budget) : readBai2(text, budget);
}

const inFile = (file: string, statements: Statement[]): Statement[] => statements.map((each) => ({ ...each, file }));

/** A sheet of notes or sums is passed over, unless it holds a reference or the workbook has nothing else. */
function readSheets(file: string, sheets: { name: string; grid: Grid }[], options: TableOptions, budget: Budget) {
  const filled = sheets.filter(({ grid }) => grid.top.length > 0);
  if (filled.length === 0) throw errorAt(file, 'the workbook is empty');
  const passedOver: Error[] = [];
  const statements = filled.flatMap(({ name, grid }) => {
    const place = filled.length > 1 ? `${file}, sheet ${name}` : file;
    try {
      return inFile(place, readRows('xlsx', layoutOf([grid], options.columns), options, budget, name));
    } catch (error) {
      const hasReference = grid.rowsFrom(1).some(({ cells }) => mayHoldReference(cells.join(' ')));
      if (!(error instanceof NoColumns) || hasReference) throw errorAt(place, error);
      passedOver.push(errorAt(place, error));
      return [];
    }
  });
  if (statements.length === 0) throw passedOver[0];
  return statements;
}

async function readFile(file: StatementFile, options: TableOptions, budget: Budget, depth: number) {
  const { name } = file;
  const failed = (error: unknown): never => {
    throw errorAt(name, error);
  };
  const bytes = await (depth === 0 ? file.read() : file.read().catch(failed));
  if (depth === 0) within(name, () => budget.spend('bytes', bytes.length));
  if (!['504b0304', '504b0506'].includes(bytes.toString('hex', 0, 4))) {
    return within(name, () => inFile(name, readPlain(bytes, options, budget)));
  }

  const members: Member[] = await membersOf(bytes, budget).catch(failed);
  const has = (path: string): boolean => members.some((member) => member.name === path);
  if (has('xl/workbook.xml')) {
    const { sheetsOf } = await import('./xlsx.js');
    return readSheets(name, await sheetsOf(bytes, members).catch(failed), options, budget);
  }
  for (const [format, path] of REFUSED_ARCHIVES) if (has(path)) within(name, () => refuse(format));
  if (members.length === 0) failed('the ZIP is empty');
  if (depth === ARCHIVE_DEPTH) failed(`ZIPs are nested more than ${ARCHIVE_DEPTH} deep`);
  const statements: Statement[][] = [];
  for (const { name: path, read } of members) {
    statements.push(await readFile({ name: `${name}/${path}`, read }, options, budget, depth + 1));
  }
  return statements.flat();
}

/** One file is in memory at a time. An error names the file, the line and the cause. */
export async function readStatements(files: StatementFile[], options: TableOptions = {}): Promise<Statement[]> {
  const budget = new Budget();
  const statements: Statement[][] = [];
  for (const file of files) {
    within(file.name, () => budget.spend('files'));
    statements.push(await readFile(file, options, budget, 0));
  }
  return statements.flat();
}
