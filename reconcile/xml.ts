import { SaxesParser } from 'saxes';
import { limits } from '../protocol/limits.js';
import { decoderOf } from './input.js';

const CHUNK_BYTES = 64 * 1024;
const MAX_FIELDS = 2000;

/** An element, flattened. */
export interface Block {
  line: number;
  /** The name of the element around it. */
  parent: string | undefined;
  /** Text by its path inside the block, such as `Refs/EndToEndId` or `Amt@Ccy`. Repeats are joined with a space. */
  fields: Map<string, string>;
}

/**
 * Streams XML, and hands each element that has a handler to it as it closes. What lies in an inner block is no part
 * of the outer one, so memory holds one of each at a time. Namespace prefixes are dropped, and no entity is expanded.
 */
export function readBlocks(bytes: Uint8Array, handlers: Map<string, (block: Block) => void>): void {
  const parser = new SaxesParser({ fragment: true });
  const open: { name: string; block: Block | undefined; path: string; text: string }[] = [];
  const fail = (problem: string): never => {
    throw new Error(`line ${parser.line}: ${problem}`);
  };
  const localName = (name: string): string => name.slice(name.indexOf(':') + 1);
  const note = ({ fields }: Block, path: string, text: string): void => {
    const joined = fields.has(path) ? `${fields.get(path)} ${text}` : text;
    fields.set(path, joined);
    if (joined.length > limits.xmlElementChars) fail(`a field is longer than ${limits.xmlElementChars} characters`);
    if (fields.size > MAX_FIELDS) fail(`an element has more than ${MAX_FIELDS} different fields`);
  };
  const addText = (text: string): void => {
    const element = open.at(-1);
    if (!element && text.trim()) fail('the XML is damaged: there is text outside of it');
    if (element && (element.text || text.trim())) element.text += text;
  };

  let tagAt = 0;
  let ended = false;
  parser.on('error', ({ message }) => {
    // Download tools join a day's documents in one file, each with a declaration that only the first may have.
    if (open.length === 0 && !ended) return;
    fail(`the XML is cut off or damaged (${message.replace(/^[\d:]+ |\.$/g, '')})`);
  });
  parser.on('doctype', () => fail('a DOCTYPE has no place in a statement, and is not read'));
  parser.on('text', addText);
  parser.on('cdata', addText);
  parser.on('opentag', ({ name, attributes }) => {
    tagAt = parser.position;
    if (open.length === limits.nesting) fail(`elements are nested more than ${limits.nesting} deep`);
    const local = localName(name);
    const parent = open.at(-1);
    const starts = handlers.has(local);
    const block = starts ? { line: parser.line, parent: parent?.name, fields: new Map() } : parent?.block;
    const path = starts ? '' : parent?.path ? `${parent.path}/${local}` : local;
    open.push({ name: local, block, path, text: '' });
    if (block && typeof attributes.Ccy === 'string') note(block, `${path}@Ccy`, attributes.Ccy.trim());
  });
  parser.on('closetag', () => {
    const { name = '', block, path, text = '' } = open.pop() ?? {};
    if (block && path && text) note(block, path, text.trim());
    if (block && !path) handlers.get(name)?.(block);
  });

  const decoder = decoderOf(bytes);
  for (let start = 0; start < bytes.length; start += CHUNK_BYTES) {
    parser.write(decoder.decode(bytes.subarray(start, start + CHUNK_BYTES), { stream: true }));
    if (parser.position - tagAt > limits.xmlElementChars)
      fail(`an element is longer than ${limits.xmlElementChars} characters`);
  }
  ended = true;
  parser.close();
}
