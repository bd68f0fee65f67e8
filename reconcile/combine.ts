// Holds statements against themselves and each other: their pages, their balances, and what they repeat.
import { checkBalances, checkSequence } from './balances.js';
import { joinPages, missingPages } from './pages.js';
import { type Coverage, coverageOfAll } from './period.js';
import { dropRepeatedEntries, withoutCopies } from './repeats.js';
import type { PlacedFlaw, Statement } from './statement.js';

/** What all the files of a run say together. */
export interface BankRecord {
  /** The statements, with each entry only once among them. */
  statements: Statement[];
  coverage: Coverage;
  flaws: PlacedFlaw[];
}

export function combine(read: Statement[]): BankRecord {
  const { statements, flaws: copies } = withoutCopies(read);
  const own = statements.flatMap(({ file, flaws }) => flaws.map((flaw) => ({ file, ...flaw })));
  const wholes = joinPages(statements);
  // Balances and coverage come first, since both need the repeated entries that are dropped below.
  const unbalanced = wholes.flatMap(checkBalances);
  const coverage = coverageOfAll(statements);
  const { flaws: gaps, following } = checkSequence(wholes);
  const overlaps = dropRepeatedEntries(wholes, following);
  return { statements, coverage, flaws: [copies, missingPages(statements), own, unbalanced, gaps, overlaps].flat() };
}
