// Reads a table as people save it: any usual delimiter, notes above the header, empty rows, columns in any order.
import { isUtf8 } from 'node:buffer';
import { readFileSync, statSync } from 'node:fs';
import { type Options, parse } from 'csv-parse/sync';

const DELIMITERS = [',', ';', '\t', '|'];
const MAX_BYTES = 1024 * 1024;
const MAX_ROWS = 1000;

/** The headings that a column may have, in lower case and without punctuation. */
export type Columns<Name extends string> = Record<Name, { headings: string[]; optional?: true }>;

type Line = { number: number; cells: string[] };

/** Throws one line that names the file, the line and the cause. */
export function readTable<Name extends string, Row>(
  path: string,
  columns: Columns<Name>,
  toRow: (cells: Record<Name, string>) => Row,
): Row[] {
  return within(path, () => {
    const text = readText(path);
    const { delimiter, header } = findHeader(text, columns);
    const places = within(`line ${header.number}`, () => placesOf(columns, header));
    const lines = linesOf(text, delimiter, { from_line: header.number + 1 }).filter(
      ({ cells }) => cells.some(Boolean) && cells.join() !== header.cells.join(),
    );
    if (lines.length === 0) throw new Error('there are no rows below the header');
    if (lines.length > MAX_ROWS)
      throw new Error(`the demo takes ${MAX_ROWS} rows at most, and this has ${lines.length}`);

    return lines.map(({ number, cells }) =>
      within(`line ${number}`, () => {
        if (cells.slice(header.cells.length).some(Boolean)) {
          throw new Error(`there are more cells than headings: put quotes around a value that holds "${delimiter}"`);
        }
        const empty = places.find(([name, place]) => !cells[place] && !columns[name].optional);
        if (empty) throw new Error(`the column "${header.cells[empty[1]]}" is empty`);
        const named = Object.fromEntries(places.map(([name, place]) => [name, cells[place] ?? '']));
        return toRow(named as Record<Name, string>);
      }),
    );
  });
}

function within<Value>(place: string, work: () => Value): Value {
  try {
    return work();
  } catch (error) {
    throw new Error(`${place}: ${(error as Error).message}`);
  }
}

function readText(path: string): string {
  const file = statSync(path, { throwIfNoEntry: false });
  if (!file?.isFile()) throw new Error('there is no such file');
  if (file.size > MAX_BYTES) throw new Error('the demo takes files of 1 MiB at most');
  const bytes = readFileSync(path);
  if (!isUtf8(bytes)) throw new Error('this is not UTF-8 text: save it as "CSV UTF-8"');
  return new TextDecoder().decode(bytes).replace(/\r\n?/g, '\n');
}

function linesOf(text: string, delimiter: string, options: Options): Line[] {
  const lines: Line[] = [];
  parse(text, {
    ...options,
    delimiter,
    ltrim: true,
    relax_quotes: true,
    relax_column_count: true,
    on_record: (cells, { lines: number }) => {
      lines.push({ number, cells: cells.map((cell) => cell.normalize('NFKC').replace(/\s+/g, ' ').trim()) });
      return null;
    },
  });
  return lines;
}

const heading = (cell: string): string => cell.toLowerCase().replace(/[^a-z]/g, '');

/** The line, and the delimiter, that give the most known headings. */
function findHeader(text: string, columns: Columns<string>): { delimiter: string; header: Line } {
  const known = ({ cells }: Line): number =>
    Object.values(columns).filter(({ headings }) => cells.some((cell) => headings.includes(heading(cell)))).length;
  const [best] = DELIMITERS.flatMap((delimiter) =>
    linesOf(text, delimiter, { to_line: 50, skip_records_with_error: true }).map((header) => ({ delimiter, header })),
  ).sort((a, b) => known(b.header) - known(a.header));
  if (best && known(best.header) > 1) return best;
  const names = Object.values(columns).map(({ headings }) => headings[0]);
  throw new Error(`there is no header with the columns ${names.join(', ')}`);
}

function placesOf<Name extends string>(columns: Columns<Name>, header: Line): [Name, number][] {
  return (Object.keys(columns) as Name[]).map((name) => {
    const { headings, optional } = columns[name];
    const [cell, rival] = header.cells.filter((cell) => headings.includes(heading(cell)));
    if (rival) throw new Error(`both "${cell}" and "${rival}" could be the column "${headings[0]}": rename one`);
    if (!cell && !optional) throw new Error(`the header has no column "${headings[0]}"`);
    return [name, cell ? header.cells.indexOf(cell) : -1];
  });
}
