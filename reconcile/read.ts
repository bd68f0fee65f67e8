import { limits } from '../protocol/limits.js';
import { readCamt } from './camt.js';
import { type CsvOptions, readCsvStatement } from './csv.js';
import type { Statement } from './statement.js';
import { within } from './table.js';

/** camt.053 or CSV, whatever the file is called. All that is compared is ASCII, so a misread name does no harm. */
export function readStatement(name: string, bytes: Uint8Array, options: CsvOptions = {}): Statement {
  return within(name, () => {
    if (bytes.length === 0) throw new Error('the file is empty');
    const decoder = new TextDecoder();
    if (/^\s*</.test(decoder.decode(bytes.subarray(0, 1024)))) return readCamt(bytes);
    if (bytes.length > limits.csvStatementBytes) {
      throw new Error(`a statement in CSV may have ${limits.csvStatementBytes / 2 ** 20} MiB at most: split it`);
    }
    return readCsvStatement(decoder.decode(bytes), options);
  });
}
