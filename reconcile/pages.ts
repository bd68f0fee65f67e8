// Statements that come in several pages.
import { addTo, groupBy } from '../protocol/groups.js';
import { dayOf } from './period.js';
import { flawAt, type PlacedFlaw, type Statement } from './statement.js';

/** A statement's pages, in order. The pages stay apart, since each may be in a file of its own. */
export type Pages = [Statement, ...Statement[]];

/** Each page but a last one needs the next, and each but a first one needs the one before. */
export function missingPages(statements: Statement[]): PlacedFlaw[] {
  // The statements of one message share its page.
  const once = new Map(statements.flatMap((statement) => (statement.page ? [[statement.page, statement]] : [])));
  return [...groupBy(once, ([{ series }]) => series).values()].flatMap((series) => {
    const numbered = groupBy(series, ([{ number }]) => number);
    const goingOn = (number: number) => (numbered.get(number) ?? []).filter(([{ last }]) => !last);
    return [...numbered].flatMap(([number, all]) => {
      const [, orphan] = (number > 1 && all[goingOn(number - 1).length]) || [];
      const [, cut] = goingOn(number)[numbered.get(number + 1)?.length ?? 0] ?? [];
      return [
        ...(orphan ? [flawAt(orphan, `This is page ${number}, and page ${number - 1} is missing.`)] : []),
        ...(cut ? [flawAt(cut, `This is page ${number}, and page ${number + 1} is missing.`)] : []),
      ];
    });
  });
}

/** Gives each page the balances and the period of its whole statement. */
export function joinPages(statements: Statement[]): Pages[] {
  const wholes: Pages[] = [];
  const waiting = new Map<string, Pages[]>();
  const inOrder = statements.toSorted(
    (a, b) => (a.page?.number ?? 1) - (b.page?.number ?? 1) || dayOf(a).localeCompare(dayOf(b)),
  );
  for (const statement of inOrder) {
    const { account, format, page, opening } = statement;
    const open = (page && waiting.get(`${format} ${account} ${page.number}`)) || [];
    const continued = open.findIndex((pages) => pages.at(-1)?.closing?.minor === opening?.minor);
    let [whole] = open.splice(Math.max(continued, 0), 1);
    if (whole) whole.push(statement);
    else {
      whole = [statement];
      wholes.push(whole);
    }
    if (page && !page.last) addTo(waiting, `${format} ${account} ${page.number + 1}`, whole);
  }
  for (const pages of wholes) {
    const first = pages[0];
    const last = pages.at(-1) ?? pages[0];
    const period = { since: first.period.since, until: last.period.until };
    for (const page of pages) Object.assign(page, { opening: first.opening, closing: last.closing, period });
  }
  return wholes;
}
