import { readFile, writeFile } from 'node:fs/promises';
import { CountersignError, messageOf } from '../../protocol/errors.js';

export function readText(what: string, file: string): Promise<string> {
  return readFile(file, 'utf8').catch((error: unknown) => {
    throw new CountersignError('invalid_input', `Cannot read ${what}: ${messageOf(error)}. Check its path.`);
  });
}

/** For its owner's eyes only, and never over another file. */
export function writeNew(file: string, text: string): Promise<void> {
  return writeFile(file, text, { flag: 'wx', mode: 0o600 }).catch((error: NodeJS.ErrnoException) => {
    throw error.code === 'EEXIST'
      ? new CountersignError('conflict', `${file} exists, and is never overwritten. Name another with --out.`)
      : new CountersignError('invalid_input', `Cannot write the file: ${messageOf(error)}. Check --out.`);
  });
}
