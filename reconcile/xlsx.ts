// An Excel workbook, as a grid for each sheet.
import readXlsxFile from 'read-excel-file/universal';
import { messageOf } from '../protocol/errors.js';
import { limits } from '../protocol/limits.js';
import { checkTableSize, type Grid, HEADER_WITHIN_LINES, plainCell } from './table.js';
import type { Member } from './zip.js';

const EXCEL_ROWS = 1_048_576;
const SHEET = /^xl\/worksheets\/[^/]+\.xml$/;
const STRINGS = /^xl\/sharedStrings\.xml$/i;

const sizeOf = (members: Member[]): number => members.reduce((sum, { size }) => sum + size, 0);
const columnNumber = (letters: string): number =>
  [...letters].reduce((sum, one) => sum * 26 + one.charCodeAt(0) - 64, 0);

/** The library fills the whole rectangle up to the last cell, so one far cell could take any amount of memory. */
function extentOf(xml: string): { rows: number; cells: number } {
  let rows = 0;
  let columns = 0;
  let rowTags = 0;
  for (const [tag, name] of xml.matchAll(/<(?:\w+:)?(c|row)(?=[\s/>])[^<>]*>/g)) {
    const [, address] = /\sr\s*=\s*["']([^"']*)/.exec(tag) ?? [];
    const [valid, letters = '', row = '0'] = /^([A-Z]{0,3})(\d{0,7})$/.exec(address ?? '') ?? [];
    if (valid === undefined || Number(row) > EXCEL_ROWS || (name === 'row' && ++rowTags > EXCEL_ROWS)) {
      throw new Error('the workbook is damaged (a cell lies outside of its sheet)');
    }
    if (tag.endsWith('/>')) continue;
    if (name === 'c') rows = Math.max(rows, Number(row), rowTags);
    columns = Math.max(columns, columnNumber(letters));
  }
  return { rows, cells: rows * columns };
}

/** The library keeps every open element. */
function checkNesting(xml: string): void {
  let depth = 0;
  for (let at = xml.indexOf('<'); at >= 0; at = xml.indexOf('<', at + 1)) {
    const end = xml.indexOf('>', at);
    if (end < 0) return;
    if (xml[at + 1] === '/') depth--;
    else if (xml[end - 1] !== '/' && xml[at + 1] !== '!' && xml[at + 1] !== '?') depth++;
    if (depth > limits.nesting) throw new Error(`the workbook's elements are nested more than ${limits.nesting} deep`);
    at = end;
  }
}

async function checkSize(members: Member[]): Promise<void> {
  const parsed = members.filter(({ name }) => /\.(xml|rels)$/.test(name));
  const others = parsed.filter(({ name }) => !SHEET.test(name) && !STRINGS.test(name) && name !== 'xl/calcChain.xml');
  if (sizeOf(parsed) > limits.workbookBytes || sizeOf(others) > limits.workbookOtherBytes) {
    throw new Error(
      `a workbook may unpack to ${limits.workbookBytes / 2 ** 20} MiB, of which ${limits.workbookOtherBytes / 2 ** 20} MiB are other than cells: save the sheet as CSV`,
    );
  }
  const total = { rows: 0, cells: 0 };
  for (const member of parsed) {
    const xml = (await member.read()).toString('latin1');
    checkNesting(xml);
    const { rows, cells } = extentOf(xml);
    total.rows += rows;
    total.cells += cells;
    checkTableSize(total.rows - HEADER_WITHIN_LINES, total.cells);
  }
}

/** Excel stores 1250.12 as 1250.1199999999999, and shows 15 digits. A fourth decimal keeps `1.234` from reading as 1234. */
function numberText(stored: string): string {
  if (/^-?\d+$/.test(stored)) return stored;
  return String(Number(Number(stored).toPrecision(15))).replace(/\.\d{3}$/, '$&0');
}

const cellText = (cell: unknown): string =>
  cell instanceof Date ? (cell.toJSON() ?? '').slice(0, 10) : plainCell(String(cell ?? ''));

export async function sheetsOf(bytes: Buffer, members: Member[]): Promise<{ name: string; grid: Grid }[]> {
  await checkSize(members);
  const sheets = await readXlsxFile(bytes, { parseNumber: numberText }).catch((error) => {
    throw new Error(`the workbook is damaged (${messageOf(error)})`);
  });
  return sheets.map(({ sheet: name, data }) => {
    const rows = data.flatMap((stored, index) => {
      if (
        stored.reduce((sum: number, cell) => sum + (typeof cell === 'string' ? cell.length : 0), 0) >
        limits.tableLineChars
      ) {
        throw new Error(`row ${index + 1} is longer than ${limits.tableLineChars} characters`);
      }
      return stored.some((cell) => cell !== null) ? { line: index + 1, cells: stored.map(cellText) } : [];
    });
    const grid: Grid = {
      top: rows.slice(0, HEADER_WITHIN_LINES),
      rowsFrom: (first) => rows.filter(({ line }) => line >= first),
    };
    return { name, grid };
  });
}
