// A statement's balances, held against its entries and against the statement before it.
import { groupBy } from '../protocol/groups.js';
import type { Pages } from './pages.js';
import { dayOf } from './period.js';
import { type Balance, flawAt, type PlacedFlaw, signedText, totalsOf } from './statement.js';

export const balanceText = ({ minor, currency }: Balance): string => signedText(minor, currency);

/**
 * Checks that a statement's entries lead from its opening to its closing balance, and notes the result on each page.
 */
export function checkBalances(pages: Pages): PlacedFlaw[] {
  const [{ opening, closing }] = pages;
  if (!opening || !closing) return [];
  const totals = totalsOf(pages.flatMap(({ entries }) => entries));
  const due = signedText(opening.minor + (totals.get(opening.currency) ?? 0n), opening.currency);
  const [foreign] = [...totals].find(([currency, total]) => currency !== opening.currency && total !== 0n) ?? [];
  const addsUp = !foreign && due === balanceText(closing);
  for (const page of pages) page.balancesAddUp = addsUp && page.balancesAddUp !== false;
  if (addsUp) return [];
  const detail = `The opening balance of ${balanceText(opening)} and the entries come to ${due}, and the closing balance is ${balanceText(closing)}.`;
  return [flawAt(pages[0], foreign ? `${detail} Some entries are in ${foreign}.` : detail)];
}

/** One account's statements, oldest first. The statements of one day are put in the order that their balances give. */
function inSequence(wholes: Pages[]): Pages[] {
  const ordered = new Set<Pages>();
  let balance: bigint | undefined;
  const days = groupBy(wholes, ([first]) => dayOf(first));
  for (const [, ofDay] of [...days].sort(([a], [b]) => a.localeCompare(b))) {
    const byOpening = groupBy(ofDay, ([{ opening }]) => opening?.minor);
    const closings = new Set(ofDay.map(([{ closing }]) => closing?.minor));
    const followOn = (): void => {
      for (let next = byOpening.get(balance)?.shift(); next; next = byOpening.get(balance)?.shift()) {
        ordered.add(next);
        balance = next[0].closing?.minor;
      }
    };
    followOn();
    for (const start of [...byOpening.keys()].sort((a, b) => Number(closings.has(a)) - Number(closings.has(b)))) {
      while (byOpening.get(start)?.length) {
        balance = start;
        followOn();
      }
    }
  }
  return [...ordered];
}

/** `following` are the statements that start where the one before has ended, and so cannot repeat its entries. */
export function checkSequence(wholes: Pages[]): { flaws: PlacedFlaw[]; following: Set<Pages> } {
  const flaws: PlacedFlaw[] = [];
  const following = new Set<Pages>();
  const finals = wholes.filter(([{ kind, opening, closing }]) => kind === 'statement' && opening?.day && closing?.day);
  for (const ofAccount of groupBy(finals, ([{ account, opening }]) => `${account} ${opening?.currency}`).values()) {
    const sequence = inSequence(ofAccount);
    for (const [at, pages] of sequence.entries()) {
      const before = sequence[at - 1]?.[0];
      const [next] = pages;
      if (before?.closing && next.opening && before.closing.minor !== next.opening.minor) {
        const detail = `It opens with ${balanceText(next.opening)}, and the statement before it (${before.file}, line ${before.line}) closes with ${balanceText(before.closing)}. One is missing between them, or they overlap.`;
        flaws.push(flawAt(next, detail));
      } else following.add(pages);
    }
  }
  return { flaws, following };
}
