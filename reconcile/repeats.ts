// What several files tell of more than once must count once, or one debit would show as two.
import { addTo, groupBy } from '../protocol/groups.js';
import type { Pages } from './pages.js';
import { dayOf } from './period.js';
import { wordsIn } from './references.js';
import { type Entry, flawAt, type PlacedFlaw, type Statement } from './statement.js';

const movedBy = ({ direction, amount, booked }: Entry): string =>
  `${direction} ${amount.value} ${amount.currency} ${booked}`;

/** Entries with no day are told apart by their statement's. */
const likenessOf = (entry: Entry, statement: Statement): string =>
  `${movedBy(entry)} ${entry.day ?? dayOf(statement)} ${entry.text}`;

function outlineOf({ account, format, page, period, opening, closing, entries }: Statement): string {
  const balances = [opening?.minor, closing?.minor, closing?.currency, closing?.day];
  return [account, format, page?.number, period.since, balances, entries.length].join();
}

const contentOf = (statement: Statement): string =>
  statement.entries.map((entry) => `${entry.bankId} ${likenessOf(entry, statement)}`).join('\n');

/** A copy has the same account, days, balances and entries. One with no entries does no harm, and is no flaw. */
export function withoutCopies(all: Statement[]): { statements: Statement[]; flaws: PlacedFlaw[] } {
  const originals = new Map<Statement, Statement>();
  for (const alike of groupBy(all, outlineOf).values()) {
    if (alike.length === 1) continue;
    for (const [first, ...copies] of groupBy(alike, contentOf).values()) {
      if (first) for (const copy of copies) originals.set(copy, first);
    }
  }
  const flaws = [...originals]
    .filter(([{ entries }]) => entries.length > 0)
    .map(([copy, { file, line }]) =>
      flawAt(copy, `It repeats the statement in ${file}, line ${line}, and counts once.`),
    );
  return { statements: all.filter((statement) => !originals.has(statement)), flaws };
}

interface Sighting {
  entry: Entry;
  statement: Statement;
}

/**
 * The keys under which an entry is remembered, and those under which it looks for itself. The bank's ID decides where
 * both have one. Otherwise only a final statement can have an entry already: two reports may each tell of a new debit.
 */
function keysOf({ entry, statement }: Sighting): { own: string[]; sought: string[] } {
  // Tables that name no account may be of several, which all pay the same fee on the same day.
  if (!statement.account && wordsIn(entry.text).length === 0) return { own: [], sought: [] };
  const likeness = likenessOf(entry, statement);
  const isFinal = statement.kind === 'statement';
  if (!entry.bankId) return { own: isFinal ? [likeness, `no ID ${likeness}`] : [], sought: [likeness] };
  const id = `${entry.bankId} ${movedBy(entry)}`;
  return { own: isFinal ? [id, likeness] : [id], sought: [id, `no ID ${likeness}`] };
}

const paymentsNamed = ({ details = [] }: Entry): number =>
  details.filter(({ batchOf }) => batchOf === undefined).length;

/**
 * Finds the repeated entries of one account. Two like entries in one statement are two bookings, so each entry of an
 * earlier statement explains only one of them.
 */
function repeatsAmong(wholes: Pages[], following: Set<Pages>): { dropped: Set<Entry>; flaws: PlacedFlaw[] } {
  const rank = (pages: Pages): number => (following.has(pages) ? 0 : pages[0].kind === 'statement' ? 1 : 2);
  const seen = new Map<string, Sighting[]>();
  const dropped = new Set<Entry>();
  const flaws: PlacedFlaw[] = [];
  for (const pages of wholes.toSorted((a, b) => rank(a) - rank(b))) {
    const used = new Map<string, number>();
    const take = (key: string): Sighting | undefined => {
      const at = used.get(key) ?? 0;
      used.set(key, at + 1);
      return seen.get(key)?.[at];
    };
    const fresh: Sighting[] = [];
    const overlaps: string[] = [];
    for (const sighting of pages.flatMap((statement) => statement.entries.map((entry) => ({ entry, statement })))) {
      const sought = following.has(pages) ? [] : keysOf(sighting).sought;
      const known = sought.reduce<Sighting | undefined>((found, key) => found ?? take(key), undefined);
      if (!known) {
        fresh.push(sighting);
        continue;
      }
      overlaps.push(known.statement.file);
      const fuller = paymentsNamed(sighting.entry) > paymentsNamed(known.entry);
      dropped.add(fuller ? known.entry : sighting.entry);
      if (fuller) Object.assign(known, sighting);
    }
    for (const sighting of fresh) for (const key of keysOf(sighting).own) addTo(seen, key, sighting);
    if (overlaps.length > 0 && pages[0].kind === 'statement') {
      const detail = `${overlaps[0]} has ${overlaps.length} of its entries too, and they count once. Use files that do not overlap.`;
      flaws.push(flawAt(pages[0], detail));
    }
  }
  return { dropped, flaws };
}

/**
 * Keeps each entry where it has the fullest details. Reports and notifications are meant to repeat a statement.
 * Statements that overlap are a flaw, since a second debit could look the same.
 */
export function dropRepeatedEntries(wholes: Pages[], following: Set<Pages>): PlacedFlaw[] {
  return [...groupBy(wholes, ([{ account }]) => account).values()].flatMap((ofAccount) => {
    if (ofAccount.length === 1 || ofAccount.every((pages) => following.has(pages))) return [];
    const { dropped, flaws } = repeatsAmong(ofAccount, following);
    for (const page of ofAccount.flat()) page.entries = page.entries.filter((entry) => !dropped.has(entry));
    return flaws;
  });
}
