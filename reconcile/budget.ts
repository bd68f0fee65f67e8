import { limits } from '../protocol/limits.js';

const MIB = 2 ** 20;

/** Counts what one run holds in memory, over all of its files. */
export class Budget {
  readonly #allowances = {
    files: { left: limits.statementFiles, stated: `${limits.statementFiles} files` },
    bytes: { left: limits.statementBytes, stated: `${limits.statementBytes / MIB} MiB of files, once unpacked` },
    statements: { left: limits.tableRows, stated: `${limits.tableRows} statements` },
    transactions: { left: limits.tableRows, stated: `${limits.tableRows} transactions` },
    text: { left: limits.statementTextBytes, stated: `${limits.statementTextBytes / MIB} MiB of text in transactions` },
  };

  spend(what: 'files' | 'bytes' | 'statements' | 'transactions' | 'text', count = 1): void {
    const allowance: { left: number; stated: string } = this.#allowances[what];
    allowance.left -= count;
    if (allowance.left < 0) throw new Error(`there are more than ${allowance.stated}: reconcile a shorter period`);
  }
}
