// What a file takes of a model's context. Providers differ, so this is rough.

import { inflateSync } from 'node:zlib';
import { isText, textOf } from '../protocol/files.js';

const TOKENS = { image: 1600, page: 2000 };
const BYTES = { textToken: 3, page: 50_000, anyToken: 2000 };
/** A stranger wrote the file, so the work on it is bounded. */
const MOST = { pages: 100_000, streams: 100, streamBytes: 1024 * 1024 };

const countPages = (text: string): number => text.match(/\/Type\s{0,9}\/Page\b/g)?.length ?? 0;

function inflated(data: Buffer): string {
  try {
    return inflateSync(data, { maxOutputLength: MOST.streamBytes }).toString('latin1');
  } catch {
    return '';
  }
}

/** Since PDF 1.5, pages may be listed in compressed streams. Where none is found, as in an encrypted file, size decides. */
function pagesIn(data: Buffer): number {
  const text = data.toString('latin1');
  let [pages, streams] = [countPages(text), 0];
  for (const { index } of text.matchAll(/\/ObjStm\b/g)) {
    if (++streams > MOST.streams) break;
    const start = text.indexOf('\n', text.indexOf('stream', index)) + 1;
    pages += countPages(inflated(data.subarray(start, start + MOST.streamBytes)));
  }
  return Math.min(pages, MOST.pages) || Math.ceil(data.length / BYTES.page);
}

/** Size alone counts a little, which bounds the bytes that one prompt can hold. */
export function tokensIn(type: string, data: Buffer): number {
  if (isText(type)) return Math.ceil(Buffer.byteLength(textOf(data)) / BYTES.textToken);
  const seen = type === 'application/pdf' ? pagesIn(data) * TOKENS.page : TOKENS.image;
  return Math.max(seen, Math.ceil(data.length / BYTES.anyToken));
}
