// The signature covers the file's text and not its parsed value, so a key given twice cannot show a reader one amount
// and the verifier another. The signature is checked on the bytes, and nothing is parsed that the deployment did not
// sign.
import { type KeyObject, sign, verify } from 'node:crypto';
import { type DeploymentKey, parsePublicKey } from '../auth/deployment-keys.js';
import { CountersignError } from '../protocol/errors.js';
import { limits } from '../protocol/limits.js';
import { excerpt, visible } from '../protocol/text.js';
import type { AuditRecord, Manifest } from './record.js';

interface Format {
  name: string;
  /** The version that is written. Every earlier version is read too. */
  version: number;
  what: string;
}

const TASK: Format = { name: 'countersign-audit', version: 3, what: "a task's file" };
const MANIFEST: Format = { name: 'countersign-audit-manifest', version: 1, what: "a period's manifest" };

const HEAD = /^\{\s*"format":\s*"([\w-]*)",\s*"version":\s*(\d+),\s*"signedBy":\s*"([^"]*)"/;
/** The last member. What is signed is the file with this left empty. */
const TAIL = /"signature": "([0-9a-f]{128})"\n\}$/;
const END = Buffer.from('"\n}');
const LF = 10;
const CR = 13;

const refusal = (message: string): CountersignError => new CountersignError('refused', message);
const mebibytes = (bytes: number): string => `${bytes / 2 ** 20} MiB`;

interface Signed {
  bytes: Buffer;
  /** In hex. A signature fits no other text, so a manifest names each file by its signature. */
  signature: string;
}

/** JSON for people to read, in which every character shows. */
function signAs({ name, version }: Format, content: object, { signing, publicKey }: DeploymentKey): Signed {
  const file = { format: name, version, signedBy: publicKey, ...content, signature: '' };
  const unsigned = Buffer.from(JSON.stringify(file, null, 2).replace(/[^\n -~]+/g, visible));
  const signature = sign(null, unsigned, signing).toString('hex');
  return { bytes: Buffer.concat([unsigned.subarray(0, -END.length), Buffer.from(signature), END]), signature };
}

export const signManifest = (manifest: Omit<Manifest, 'signedBy' | 'signature'>, key: DeploymentKey): Signed =>
  signAs(MANIFEST, manifest, key);

/** Refuses a record that `openAudit` would not take. */
export function signAudit(record: object, key: DeploymentKey): Signed {
  const tooLong = refusal(
    `The record is over the limit of ${mebibytes(limits.auditFileBytes)}. \`prune\` drops its transcript.`,
  );
  try {
    const signed = signAs(TASK, record, key);
    if (sizeWithCrlf(signed.bytes) > limits.auditFileBytes) throw tooLong;
    checkedPartOf(signed.bytes);
    return signed;
  } catch (error) {
    // V8 has a limit of its own on a string's length.
    throw error instanceof RangeError ? tooLong : error;
  }
}

/** A file's size once its lines end in CRLF, with room for a byte order mark and a last newline. */
function sizeWithCrlf(bytes: Buffer): number {
  let size = bytes.length + 5;
  for (let at = bytes.indexOf(LF); at >= 0; at = bytes.indexOf(LF, at + 1)) size++;
  return size;
}

/** Mail, Git and editors add a byte order mark or a last newline, and change line endings. No value holds any of these. */
function asWritten(contents: Buffer): Buffer {
  const start = contents.indexOf('{');
  const end = contents.lastIndexOf('}') + 1;
  const isBlank = (margin: Buffer): boolean => margin.length < 1024 && !margin.toString().trim();
  const bytes = contents.subarray(
    isBlank(contents.subarray(0, start)) ? start : 0,
    isBlank(contents.subarray(end)) ? end : undefined,
  );
  if (!bytes.includes(CR)) return bytes;
  const kept = Buffer.allocUnsafe(bytes.length);
  let length = 0;
  for (let at = 0; at < bytes.length; at++) {
    if (bytes[at] !== CR || bytes[at + 1] !== LF) kept[length++] = bytes[at] ?? 0;
  }
  return kept.subarray(0, length);
}

function verifyingKey(publicKey: string): KeyObject {
  try {
    return parsePublicKey(publicKey).verifying;
  } catch {
    throw new CountersignError(
      'invalid_input',
      'A key in --public-key or COUNTERSIGN_PUBLIC_KEY is not a whole deployment public key, which starts with cspk_.',
    );
  }
}

/** The bytes that one of the trusted deployment keys signed. The file's own word on its key is not taken. */
function verified(format: Format, contents: Buffer, trustedKeys: string[]): Buffer {
  const keys = new Map(trustedKeys.map((key) => [key, verifyingKey(key)]));
  const bytes = asWritten(contents);
  const [, name, version, signedBy = ''] = HEAD.exec(bytes.subarray(0, 512).toString()) ?? [];
  if (name === MANIFEST.name && format !== MANIFEST)
    throw refusal('This is a manifest. Verify the folder that holds it.');
  if (name !== format.name) {
    throw refusal(
      `This is not ${format.what} as \`countersign audit export\` wrote it in UTF-8, or it was edited or re-encoded. Get the original.`,
    );
  }
  if (Number(version) > format.version) {
    throw refusal(
      `The file's format is past version ${format.version}. It was edited, or it needs a newer Countersign.`,
    );
  }
  const key = keys.get(signedBy);
  if (!key) {
    throw refusal(
      `The file names a deployment key that was not given: ${excerpt(signedBy, 24)} ` +
        'If the key was rotated, get the older one from your own records and pass it as --public-key.',
    );
  }
  const [, signature = ''] = TAIL.exec(bytes.subarray(-256).toString()) ?? [];
  const unsigned = Buffer.concat([bytes.subarray(0, -signature.length - END.length), END]);
  if (signature && verify(null, unsigned, key, Buffer.from(signature, 'hex'))) return bytes;
  throw refusal(
    "The deployment's signature does not match: the file was cut, edited or reformatted. Get the original.",
  );
}

type Span = [start: number, end: number];

/**
 * The inside of each array or object with this name at this depth. Indentation is enough to find them, since no string
 * holds a newline.
 */
function* insidesOf(bytes: Buffer, [from, to]: Span, depth: number, name: string, brackets: string): Generator<Span> {
  const indent = `\n${'  '.repeat(depth)}`;
  const opening = `${indent}"${name}": ${brackets[0]}`;
  const part = bytes.subarray(0, to);
  for (let at = part.indexOf(`${opening}\n`, from); at >= 0; at = part.indexOf(`${opening}\n`, at + 1)) {
    yield [at + opening.length, part.indexOf(`${indent}${brackets[1]}`, at)];
  }
}

/** The file without the transcript and the providers' answers, which are most of its size and which no check reads. */
function checkedPartOf(bytes: Buffer): Buffer {
  const member = (name: string): Span[] => [...insidesOf(bytes, [0, bytes.length], 1, name, '[]')];
  const answers = member('effects')
    .flatMap((effects) => [...insidesOf(bytes, effects, 3, 'attempts', '[]')])
    .flatMap((attempts) => [...insidesOf(bytes, attempts, 5, 'detail', '{}')])
    .filter(([start]) => !bytes.subarray(bytes.lastIndexOf('"source": ', start), start).includes('"person"'));
  const skipped = [...member('turns'), ...member('calls'), ...answers].sort(([a], [b]) => a - b);
  const pieces = [...skipped, [bytes.length]].map(([start], index) => bytes.subarray(skipped[index - 1]?.[1], start));
  if (pieces.reduce((size, { length }) => size + length, 0) <= limits.auditCheckedBytes) return Buffer.concat(pieces);
  throw refusal(`The record's requests and effects are over the limit of ${mebibytes(limits.auditCheckedBytes)}.`);
}

export function openAudit(contents: Buffer, trustedKeys: string[]): AuditRecord {
  return JSON.parse(checkedPartOf(verified(TASK, contents, trustedKeys)).toString());
}

export function openManifest(contents: Buffer, trustedKeys: string[]): Manifest {
  return JSON.parse(verified(MANIFEST, contents, trustedKeys).toString());
}
