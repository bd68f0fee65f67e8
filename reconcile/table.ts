// Reads a table as people save it: any usual delimiter, notes above the header, empty rows, columns in any order.
import { type Options, parse } from 'csv-parse/sync';
import { CountersignError } from '../protocol/errors.js';
import { limits } from '../protocol/limits.js';
import { linesIn, within } from './input.js';

const DELIMITERS = [',', ';', '\t', '|'];
export const HEADER_WITHIN_LINES = 50;

export interface Column {
  /** Case, accents, spaces, punctuation and a remark in brackets make no difference. The first names it in messages. */
  headings: string[];
  /** Vaguer headings, which count only where none of the others stands. */
  otherwise?: string[];
  /** The file may lack the column, whose cells are then empty. */
  optional?: true;
  /** Several columns may fit, and their cells are joined. */
  many?: true;
}

export interface TableRow<Name extends string> {
  line: number;
  cells: Record<Name, string>;
}

export interface Table<Name extends string> {
  /** The headings as the file spells them. Empty for a column that the file lacks. */
  headings: Record<Name, string>;
  rows: TableRow<Name>[];
}

export interface Row {
  line: number;
  cells: string[];
}

/** One way to read a file as rows and columns. A CSV has one for each delimiter, and its header tells which is right. */
export interface Grid {
  delimiter?: string;
  /** Where the header may be. */
  top: Row[];
  rowsFrom(line: number): Row[];
}

/** The rows of CSV text, with the columns that were asked for. An error names the line and the cause. */
export function readTable<Name extends string>(csv: string, columns: Record<Name, Column>): Table<Name> {
  const wanted = Object.entries<Column>(columns);
  const found = bestRow(gridsOf(csv), (cells) => wanted.filter(([, column]) => fitting(column, cells).length).length);
  if (!found || found.score < Math.min(2, wanted.length)) {
    const names = wanted.slice(0, 5).map(([, { headings }]) => headings[0]);
    throw new CountersignError(
      'invalid_input',
      `there is no header with columns such as ${names.join(', ')}: add one, and save the file as "CSV UTF-8"`,
    );
  }
  const { grid, row: header } = found;
  const places = within(`line ${header.line}`, () =>
    wanted.map(([name, column]) => ({ name, at: placesOf(column, header.cells) })),
  );
  const pick = (cells: string[]): Record<Name, string> =>
    Object.fromEntries(
      places.map(({ name, at }) => [name, at.flatMap((place) => cells[place] || []).join(' | ')]),
    ) as Record<Name, string>;
  return {
    headings: pick(header.cells),
    rows: rowsUnder(grid, header).map(({ line, cells }) => ({ line, cells: pick(cells) })),
  };
}

/** The rows under a header, without empty ones, and without the header where a new page repeats it. */
export function rowsUnder(grid: Grid, header: Row): Row[] {
  return grid.rowsFrom(header.line + 1).filter(({ line, cells }) => {
    if (cells.slice(header.cells.length).some(Boolean)) {
      throw new CountersignError(
        'invalid_input',
        `line ${line}: there are more cells than headings: put quotes around a value that holds "${grid.delimiter}"`,
      );
    }
    return cells.some(Boolean) && header.cells.some((heading, place) => heading !== (cells[place] ?? ''));
  });
}

/** Raised digits stay as they are, or a footnote's mark would turn `80¹` into 801. */
export function plainCell(cell: string): string {
  if (!/[^!-~ ]|^ | $| {2}/.test(cell)) return cell;
  return cell
    .replace(/\P{No}+/gu, (part) => part.normalize('NFKC'))
    .replace(/\s+/g, ' ')
    .trim();
}

export function checkTableSize(rows: number, cells: number): void {
  if (rows > limits.tableRows) throw new Error(`there are more than ${limits.tableRows} rows: split the file`);
  if (cells > limits.tableCells) throw new Error(`there are more than ${limits.tableCells} cells: split the file`);
}

function rowsIn(text: string, options: Options): Row[] {
  const rows: Row[] = [];
  let cellCount = 0;
  parse(text, {
    ...options,
    bom: true,
    ltrim: true,
    relax_quotes: true,
    relax_column_count: true,
    skip_empty_lines: true,
    on_record: (cells, { lines: line }) => {
      if (!cells.some(Boolean)) return null;
      // The parser keeps the opening quote of a value that no quote closes properly.
      const runaway = cells.find((cell) => cell.startsWith('"') && cell.includes('\n'));
      if (runaway && !options.skip_records_with_error && runaway.split('\n')[1]?.includes(`${options.delimiter}`)) {
        throw new CountersignError(
          'invalid_input',
          `line ${line - runaway.split('\n').length + 1}: a quote is not closed, and takes in the next row: remove or close it`,
        );
      }
      cellCount += cells.length;
      within(`line ${line}`, () => checkTableSize(rows.length + 1, cellCount));
      rows.push({ line, cells: cells.map(plainCell) });
      return null;
    },
  });
  return rows;
}

export function gridsOf(csv: string): Grid[] {
  const text = csv.replace(/\r\n?/g, '\n');
  const top: string[] = [];
  for (const [number, line] of linesIn(text)) if (number <= HEADER_WITHIN_LINES) top.push(line);
  return DELIMITERS.map((delimiter) => ({
    delimiter,
    top: rowsIn(top.join('\n'), { delimiter, skip_records_with_error: true }),
    rowsFrom: (line) => rowsIn(text, { delimiter, from_line: line }),
  }));
}

/** The first row with the highest score above zero. */
export function bestRow(
  grids: Grid[],
  scoreOf: (cells: string[], grid: Grid) => number,
): { grid: Grid; row: Row; score: number } | undefined {
  return grids
    .flatMap((grid) => grid.top.map((row) => ({ grid, row, score: scoreOf(row.cells, grid) })))
    .filter(({ score }) => score > 0)
    .sort((a, b) => b.score - a.score)[0];
}

const LOST = '\ufffd';

/** Letters and digits of any script. A heading that has none, such as `#`, stays as it is. */
function bare(heading: string): string {
  const text = heading.normalize('NFKC').toLowerCase();
  return text.replace(/\([^()]*\)|\[[^[\]]*\]|[^\p{L}\p{M}\p{N}\ufffd]/gu, '') || text;
}

/** Only Latin letters lose their accents. In other scripts a mark makes another word. */
const folded = (heading: string): string =>
  bare(heading)
    .normalize('NFD')
    .replace(/(?<=[a-z])\p{M}+/gu, '');

/** A heading as it is compared, and as a file in a Western code page shows it, where each accented letter is lost. */
const spellingsOf = (heading: string): string[] => [folded(heading), bare(heading).replace(/[ß-ÿ]/g, LOST)];

/** The places of the cells that have one of the column's headings. */
export function fitting({ headings, otherwise }: Column, cells: string[]): number[] {
  const under = (names: string[]): number[] => {
    const known = new Set(names.flatMap(spellingsOf));
    return cells.flatMap((cell, place) => (cell && known.has(folded(cell)) ? place : []));
  };
  const places = under(headings);
  return places.length > 0 || !otherwise ? places : under(otherwise);
}

function placesOf(column: Column, cells: string[]): number[] {
  const places = fitting(column, cells);
  const [name] = column.headings;
  const [first, rival] = places.map((place) => cells[place]);
  if (rival && !column.many)
    throw new Error(`both "${first}" and "${rival}" could be the column "${name}": rename one`);
  if (!first && !column.optional) throw new Error(`the header has no column "${name}"`);
  return places;
}
