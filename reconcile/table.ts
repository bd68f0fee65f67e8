// Reads a table as people save it: any usual delimiter, notes above the header, empty rows, columns in any order.
import { type Options, parse } from 'csv-parse/sync';
import { CountersignError, messageOf } from '../protocol/errors.js';
import { limits } from '../protocol/limits.js';
import { excerpt } from '../protocol/text.js';

const DELIMITERS = [',', ';', '\t', '|'];
const HEADER_WITHIN_LINES = 50;

export interface Column {
  /** Case, spaces, punctuation and a remark in brackets make no difference. The first names it in messages. */
  headings: string[];
  /** Vaguer headings, which count only where none of the others stands. */
  otherwise?: string[];
  /** The file may lack it, and its cells are then empty. */
  optional?: true;
  /** Several columns may fit, and their cells are joined. */
  many?: true;
}

export interface TableRow<Name extends string> {
  line: number;
  cells: Record<Name, string>;
}

export interface Table<Name extends string> {
  /** As the file spells them. Empty for a column that it lacks. */
  headings: Record<Name, string>;
  rows: TableRow<Name>[];
}

type Line = { number: number; cells: string[] };

/** Puts the place in front of whatever goes wrong there. */
export function within<Value>(place: string, work: () => Value): Value {
  try {
    return work();
  } catch (error) {
    throw new CountersignError('invalid_input', `${place}: ${excerpt(messageOf(error), 600)}`);
  }
}

/** The rows of CSV text, with the columns that were asked for. An error names the line and the cause. */
export function readTable<Name extends string>(csv: string, columns: Record<Name, Column>): Table<Name> {
  const text = csv.replace(/\r\n?/g, '\n');
  checkLineLengths(text);
  const { delimiter, header } = findHeader(text, columns);
  const places = within(`line ${header.number}`, () =>
    Object.entries<Column>(columns).map(([name, column]) => ({ name, at: placesOf(column, header.cells) })),
  );
  const pick = (cells: string[]): Record<Name, string> =>
    Object.fromEntries(
      places.map(({ name, at }) => [name, at.flatMap((place) => cells[place] || []).join(' | ')]),
    ) as Record<Name, string>;

  const rows: TableRow<Name>[] = [];
  eachLine(text, { delimiter, from_line: header.number + 1 }, ({ number, cells }) => {
    if (!cells.some(Boolean) || header.cells.every((heading, place) => heading === cells[place])) return;
    within(`line ${number}`, () => {
      if (rows.length === limits.tableRows)
        throw new Error(`there are more than ${limits.tableRows} rows: split the file`);
      if (cells.slice(header.cells.length).some(Boolean)) {
        throw new Error(`there are more cells than headings: put quotes around a value that holds "${delimiter}"`);
      }
    });
    rows.push({ line: number, cells: pick(cells) });
  });
  return { headings: pick(header.cells), rows };
}

function checkLineLengths(text: string): void {
  for (let start = 0, number = 1; start < text.length; number++) {
    const next = text.indexOf('\n', start) + 1 || text.length;
    if (next - start > limits.tableLineChars) {
      throw new CountersignError('invalid_input', `line ${number} is longer than ${limits.tableLineChars} characters`);
    }
    start = next;
  }
}

/** Raised digits stay as they are, or a footnote's mark would turn `80¹` into 801. */
const plain = (cell: string): string =>
  cell
    .replace(/\P{No}+/gu, (part) => part.normalize('NFKC'))
    .replace(/\s+/g, ' ')
    .trim();

function eachLine(text: string, options: Options, use: (line: Line) => void): void {
  parse(text, {
    ...options,
    bom: true,
    ltrim: true,
    relax_quotes: true,
    relax_column_count: true,
    skip_empty_lines: true,
    on_record: (cells, { lines: number }) => {
      use({ number, cells: cells.map(plain) });
      return null;
    },
  });
}

const folded = (heading: string): string => heading.toLowerCase().replace(/\([^()]*\)|\[[^[\]]*\]|[^a-z]/g, '');

function fitting({ headings, otherwise = [] }: Column, cells: string[]): number[] {
  const under = (names: string[]): number[] => {
    const known = names.map(folded);
    return cells.flatMap((cell, place) => (known.includes(folded(cell)) ? place : []));
  };
  const places = under(headings);
  return places.length > 0 ? places : under(otherwise);
}

/** The line, and the delimiter, that give the most known headings. */
function findHeader(text: string, columns: Record<string, Column>): { delimiter: string; header: Line } {
  const top = text.split('\n', HEADER_WITHIN_LINES).join('\n');
  const candidates: { delimiter: string; header: Line; known: number }[] = [];
  for (const delimiter of DELIMITERS) {
    eachLine(top, { delimiter, skip_records_with_error: true }, (header) => {
      const known = Object.values(columns).filter((column) => fitting(column, header.cells).length > 0).length;
      candidates.push({ delimiter, header, known });
    });
  }
  const [best] = candidates.sort((a, b) => b.known - a.known);
  if (best && best.known > 1) return best;
  const names = Object.values(columns)
    .slice(0, 5)
    .map(({ headings }) => headings[0]);
  throw new CountersignError(
    'invalid_input',
    `there is no header with columns such as ${names.join(', ')}: add one, and save the file as "CSV UTF-8"`,
  );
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
