// The signature covers the file's text and not its parsed value, so a key given twice cannot show a reader one
// amount and the verifier another.
import { type KeyObject, sign, verify } from 'node:crypto';
import { CountersignError } from '../protocol/errors.js';
import { excerpt, visible } from '../protocol/text.js';
import type { AuditRecord } from './audit-record.js';
import { type DeploymentKey, parsePublicKey } from './deployment-keys.js';

const FORMAT = 'countersign-audit';
const VERSION = 1;

/** The last member. What is signed is the file with this left empty. */
const SIGNATURE = /(?<="signature": ")[0-9a-f]*(?="\n\}$)/;

/** JSON for people to read, in which every character shows. */
export function signAudit(record: object, { signing, publicKey }: DeploymentKey): string {
  const file = { format: FORMAT, version: VERSION, signedBy: publicKey, ...record, signature: '' };
  const unsigned = JSON.stringify(file, null, 2).split('\n').map(visible).join('\n');
  return unsigned.replace(SIGNATURE, sign(null, Buffer.from(unsigned), signing).toString('hex'));
}

const refusal = (message: string): CountersignError => new CountersignError('refused', message);

function parse(text: string): Partial<AuditRecord & { format: unknown; version: unknown }> | null {
  try {
    return JSON.parse(text);
  } catch {
    throw refusal('The file is not whole JSON in UTF-8: it was cut, edited or re-encoded. Get the original.');
  }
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

/** The record in a file that one of the trusted deployment keys signed. The file's own word on its key is not taken. */
export function openAudit(contents: string, trustedKeys: string[]): AuditRecord {
  const keys = new Map(trustedKeys.map((key) => [key, verifyingKey(key)]));
  // Mail, Git and editors add a byte order mark or a last newline, and change line endings. No value holds any of these.
  const text = contents.trim().replaceAll('\r\n', '\n');
  const file = parse(text);
  if (file?.format !== FORMAT) throw refusal('This is not a file that `countersign audit export` wrote.');
  if (file.version !== VERSION) {
    throw refusal(`The file's format is not version ${VERSION}. It was edited, or it needs a newer Countersign.`);
  }
  const key = keys.get(String(file.signedBy));
  if (!key) {
    throw refusal(
      `The file names a deployment key that was not given: ${excerpt(String(file.signedBy), 24)} ` +
        'If the key was rotated, get the older one from your own records and pass it as --public-key.',
    );
  }
  const [signature = ''] = SIGNATURE.exec(text) ?? [];
  const signed = Buffer.from(text.replace(SIGNATURE, ''));
  if (signature.length === 128 && verify(null, signed, key, Buffer.from(signature, 'hex'))) return file as AuditRecord;
  throw refusal("The deployment's signature does not match: the file was edited or reformatted. Get the original.");
}
