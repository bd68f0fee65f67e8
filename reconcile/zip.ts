import { crc32 } from 'node:zlib';
import { fromBufferPromise } from 'yauzl';
import { messageOf } from '../protocol/errors.js';
import type { Budget } from './budget.js';

export interface Member {
  name: string;
  /** Unpacked. The member cannot turn out larger. */
  size: number;
  read(): Promise<Buffer>;
}

/** Folders, and what macOS and Windows leave in them. */
const CLUTTER = /\/$|^__MACOSX\/|(^|\/)(\.DS_Store|\._[^/]*|Thumbs\.db|desktop\.ini)$/;

function damaged(error: unknown): never {
  throw new Error(`the ZIP is cut off or damaged (${messageOf(error)})`);
}

/** Nothing is unpacked until all sizes are known to fit the budget, and nothing is written to disk. */
export async function membersOf(bytes: Buffer, budget: Budget): Promise<Member[]> {
  const zip = await fromBufferPromise(bytes, { autoClose: false }).catch(damaged);
  budget.spend('files', zip.entryCount);
  const members: Member[] = [];
  try {
    for await (const entry of zip.eachEntry()) {
      const unpack = async (): Promise<Buffer> => {
        const content = Buffer.allocUnsafe(entry.uncompressedSize);
        let filled = 0;
        for await (const chunk of await zip.openReadStreamPromise(entry)) filled += chunk.copy(content, filled);
        if (crc32(content) !== entry.crc32) throw new Error('a checksum is wrong');
        return content;
      };
      const read = async (): Promise<Buffer> => {
        if (entry.isEncrypted()) throw new Error('the ZIP has a password: unpack it first');
        return unpack().catch(damaged);
      };
      members.push({ name: entry.fileName, size: entry.uncompressedSize, read });
    }
  } catch (error) {
    damaged(error);
  }
  for (const { size } of members) budget.spend('bytes', size);
  return members.filter(({ name }) => !CLUTTER.test(name));
}
