import { crc32 } from 'node:zlib';
import { fromBufferPromise, getFileNameLowLevel } from 'yauzl';
import { messageOf } from '../protocol/errors.js';
import type { Budget } from './input.js';

export interface Member {
  name: string;
  /** The unpacked size. The member cannot turn out larger. */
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
  const zip = await fromBufferPromise(bytes, { autoClose: false, decodeStrings: false }).catch(damaged);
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
        if (!entry.canDecodeFileData())
          throw new Error('the ZIP is packed with another method than Deflate: unpack it first');
        return unpack().catch(damaged);
      };
      // The library's own decoding refuses a name such as `/out/march.xml`, which harms only those who write it to disk.
      const name = getFileNameLowLevel(entry.generalPurposeBitFlag, entry.fileNameRaw, entry.extraFields, false);
      members.push({ name, size: entry.uncompressedSize, read });
    }
  } catch (error) {
    damaged(error);
  }
  for (const { size } of members) budget.spend('bytes', size);
  return members.filter(({ name }) => !CLUTTER.test(name));
}
