import { createReadStream } from 'node:fs';
import { readFile, stat, writeFile } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { CountersignError, messageOf } from '../../protocol/errors.js';
import { limits } from '../../protocol/limits.js';

/** Checks the size before it reads. A pipe has none, so it is cut off at the limit. */
export async function readBytes(what: string, file: string, maxBytes: number): Promise<Buffer> {
  try {
    const stats = await stat(file);
    if (stats.size <= maxBytes) {
      const bytes =
        stats.isFIFO() || stats.isCharacterDevice()
          ? await buffer(createReadStream(file, { end: maxBytes }))
          : await readFile(file);
      if (bytes.length <= maxBytes) return bytes;
    }
  } catch (error) {
    throw new CountersignError('invalid_input', `Cannot read ${what}: ${messageOf(error)}. Check its path.`);
  }
  throw new CountersignError(
    'invalid_input',
    `Cannot read ${what}: it is over the limit of ${maxBytes / 2 ** 20} MiB.`,
  );
}

export async function readText(what: string, file: string): Promise<string> {
  return (await readBytes(what, file, limits.keyFileBytes)).toString();
}

/** Writes a file that only its owner can read, and never over another file. */
export function writeNew(file: string, contents: string | Uint8Array, cure?: string): Promise<void> {
  return writeFile(file, contents, { flag: 'wx', mode: 0o600 }).catch((error: NodeJS.ErrnoException) => {
    throw error.code === 'EEXIST'
      ? new CountersignError(
          'conflict',
          `${file} exists, and is never overwritten. ${cure ?? 'Name another with --out.'}`,
        )
      : new CountersignError('invalid_input', `Cannot write the file: ${messageOf(error)}. ${cure ?? 'Check --out.'}`);
  });
}
