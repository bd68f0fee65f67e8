// Documents: the types that are taken, and the check of a file against its bytes.
import { bytesToHex } from '@noble/hashes/utils.js';
import type { z } from 'zod';
import { CountersignError } from './errors.js';
import { limits } from './limits.js';
import type * as shapes from './shapes.js';
import { excerpt, visible } from './text.js';

/** A PDF, an image or a text. */
export interface NewFile {
  name: string;
  /** A media type. By default it follows from the name and the bytes. */
  type?: string;
  /** The bytes. A string is taken as text, and never as base64. */
  data: Uint8Array | string;
}

/** A stored file, as a request lists it. */
export type FileRef = z.output<typeof shapes.file>;

export type CheckedFile = FileRef & { data: Uint8Array };

/** The types that are taken, with their file endings and their first bytes. A type with no `magic` is text. */
const TYPES = new Map<string, { endings: string[]; magic?: RegExp }>([
  ['application/pdf', { endings: ['pdf'], magic: /^(\xef\xbb\xbf)?\s*%PDF-/ }],
  ['image/png', { endings: ['png'], magic: /^\x89PNG\r\n/ }],
  ['image/jpeg', { endings: ['jpg', 'jpeg', 'jfif'], magic: /^\xff\xd8\xff/ }],
  ['image/gif', { endings: ['gif'], magic: /^GIF8[79]a/ }],
  ['image/webp', { endings: ['webp'], magic: /^RIFF.{4}WEBP/s }],
  ['text/plain', { endings: ['txt', 'tsv', 'eml', 'log', ''] }],
  ['text/csv', { endings: ['csv'] }],
  ['text/markdown', { endings: ['md'] }],
  ['application/json', { endings: ['json'] }],
  ['application/xml', { endings: ['xml'] }],
]);
export const FILE_TYPES = [...TYPES.keys()];

/**
 * Other names that mail programs and browsers give the types. A name that maps to '' says nothing about the file:
 * Windows gives a CSV file the type of Excel.
 */
const ALIASES = new Map([
  ['application/x-pdf', 'application/pdf'],
  ['image/jpg', 'image/jpeg'],
  ['text/xml', 'application/xml'],
  ['text/tab-separated-values', 'text/plain'],
  ['message/rfc822', 'text/plain'],
  ['application/vnd.ms-excel', ''],
  ['application/octet-stream', ''],
]);

export const isText = (type: string): boolean => !TYPES.get(type)?.magic;

/** A type as far as the bytes can show it. All texts look alike. */
export const kindOf = (type: string): string => (isText(type) ? 'text/plain' : type);

export const endingOf = (type: string): string => TYPES.get(type)?.endings[0] ?? 'bin';

export const refOf = ({ name, type, sha256 }: FileRef): FileRef => ({ name, type, sha256 });

/** Lists each file once, with only the fields that a signature covers. */
export const distinctFiles = (files: FileRef[]): FileRef[] => [
  ...new Map(files.map(refOf).map((file) => [JSON.stringify(file), file])).values(),
];

export const badFile = (name: string, problem: string): CountersignError =>
  new CountersignError('invalid_input', `The file "${excerpt(name, 100)}" ${problem}`);

export const tooLarge = (name: string): CountersignError =>
  badFile(name, `is over the limit of ${limits.fileBytes / 2 ** 20} MB. Split it, or scan it at a lower resolution.`);

/** UTF-8, or UTF-16 by its byte order mark. Anything else throws, since a guess could misread a payee's name. */
export function textOf(data: Uint8Array): string {
  const marks: Record<string, string> = { '255,254': 'utf-16le', '254,255': 'utf-16be' };
  return new TextDecoder(marks[data.subarray(0, 2).join()] ?? 'utf-8', { fatal: true }).decode(data);
}

function readsAsText(data: Uint8Array): boolean {
  try {
    return !textOf(data).includes('\0');
  } catch {
    return false;
  }
}

/** The type of a PDF or an image, by its first bytes. */
export function sniff(data: Uint8Array): string | undefined {
  const start = String.fromCharCode(...data.subarray(0, 1024));
  return FILE_TYPES.find((type) => TYPES.get(type)?.magic?.test(start));
}

function typeByName(name: string, found: string | undefined): string {
  const ending = /\.([a-z][a-z0-9]{0,4})$/.exec(name.trim().toLowerCase())?.[1] ?? '';
  const named = FILE_TYPES.find((type) => TYPES.get(type)?.endings.includes(ending));
  // Phones and browsers often save one kind of image under another's ending.
  const trustsBytes = !ending || !named || (named.startsWith('image/') && found?.startsWith('image/'));
  return (trustsBytes && found) || (named ?? `.${ending}`);
}

function nameAndType(given: { name?: unknown; type?: unknown } | null, found?: string): Omit<FileRef, 'sha256'> {
  if (typeof given?.name !== 'string' || !given.name.trim())
    throw new CountersignError('invalid_input', 'A file needs a name, as in { name, type, data }.');
  // A signer reads the name, so every character of it must show.
  const name = visible(given.name);
  if (name.length > limits.fileNameChars) throw badFile(name, `has a name of over ${limits.fileNameChars} characters.`);
  const stated = String(given.type ?? '')
    .replace(/;.*/s, '')
    .trim()
    .toLowerCase();
  const type = (ALIASES.get(stated) ?? stated) || typeByName(name, found);
  if (TYPES.has(type)) return { name, type };
  throw badFile(name, `is of the type ${excerpt(type, 100)}. Give it as one of: ${FILE_TYPES.join(', ')}.`);
}

export const mistyped = (name: string, type: string, found: string): CountersignError =>
  badFile(name, `should be ${type}, but its bytes are ${found}.`);

/** Throws, by the file's name, unless its bytes are of a type that is taken and are what they are said to be. */
export function inspectFile(given: NewFile): Omit<CheckedFile, 'sha256'> {
  const data = typeof given?.data === 'string' ? new TextEncoder().encode(given.data) : given?.data;
  const found = data instanceof Uint8Array ? sniff(data) : undefined;
  const { name, type } = nameAndType(given, found);
  if (!(data instanceof Uint8Array)) throw badFile(name, 'needs its bytes as `data`, in a Buffer or a Uint8Array.');
  if (data.length > limits.fileBytes) throw tooLarge(name);
  if (data.length === 0) throw badFile(name, 'is empty.');
  if (found ? found === type : isText(type) && readsAsText(data)) return { name, type, data };
  if (!found && isText(type)) throw badFile(name, 'is not text in UTF-8. Save it as UTF-8, or as a PDF.');
  throw mistyped(name, type, found ?? (readsAsText(data) ? 'text' : 'something else'));
}

export async function sha256Of(data: Uint8Array): Promise<string> {
  return bytesToHex(new Uint8Array(await crypto.subtle.digest('SHA-256', data as Uint8Array<ArrayBuffer>)));
}

export async function checkFile(given: NewFile): Promise<CheckedFile> {
  const file = inspectFile(given);
  // A copy, since its owner may fill the same buffer with the next file before this one is stored.
  const data = new Uint8Array(file.data);
  return { ...file, data, sha256: await sha256Of(data) };
}

export function checkRef(given: FileRef): FileRef {
  const { name, type } = nameAndType(given);
  if (typeof given.sha256 === 'string' && /^[0-9a-f]{64}$/.test(given.sha256))
    return { name, type, sha256: given.sha256 };
  throw badFile(name, 'needs its bytes as `data`, or the `sha256` of a stored file.');
}

/** Throws if one start, or one result, has too many files. */
export function checkCount<File>(files: File[]): File[] {
  if (!Array.isArray(files)) throw new CountersignError('invalid_input', '`files` must be a list.');
  if (files.length <= limits.filesAtOnce) return files;
  const { name } = Object(files[limits.filesAtOnce]);
  throw badFile(String(name), `is one too many: ${files.length} were given, and the limit is ${limits.filesAtOnce}.`);
}

export async function checkFiles(files: NewFile[]): Promise<CheckedFile[]> {
  return Promise.all(checkCount(files).map(checkFile));
}
