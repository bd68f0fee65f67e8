import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';
import type { Payload, PayloadCodec } from '@temporalio/common';
import { CountersignError } from '../protocol/errors.js';
import { excerpt } from '../protocol/text.js';

/** The payload keys by ID. The first encrypts, and all of them decrypt. */
type PayloadKeys = ReadonlyMap<string, Buffer>;

const ENCRYPTED = 'binary/encrypted';
const CIPHER = 'aes-256-gcm';
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

const textOf = (bytes: Uint8Array | null | undefined): string => Buffer.from(bytes ?? []).toString();

/** Reads `COUNTERSIGN_PAYLOAD_KEYS`: `ID:KEY` entries, separated by commas. */
export function parsePayloadKeys(text = ''): PayloadKeys {
  const keys = new Map<string, Buffer>();
  for (const entry of text.split(/[\s,]+/).filter(Boolean)) {
    const [, id, key] = /^([\w.-]{1,32}):([\w+/-]{43})=?$/.exec(entry) ?? [];
    if (!id || !key || keys.has(id)) {
      throw new CountersignError(
        'invalid_config',
        `Entry ${keys.size + 1} of COUNTERSIGN_PAYLOAD_KEYS ${id ? 'repeats an ID' : 'is not ID:KEY'}. ` +
          'Make one with: echo "k1:$(openssl rand -base64 32)"',
      );
    }
    keys.set(id, Buffer.from(key, 'base64'));
  }
  return keys;
}

/** A payload's own metadata is encrypted with it, as a line in front of its data. */
function pack({ metadata, data }: Payload): Buffer {
  const fields = Object.entries(metadata ?? {}).map(([name, value]) => [name, Buffer.from(value).toString('base64')]);
  return Buffer.concat([Buffer.from(`${JSON.stringify(fields)}\n`), data ?? Buffer.alloc(0)]);
}

function unpack(packed: Buffer): Payload {
  const end = packed.indexOf('\n');
  const fields: [string, string][] = JSON.parse(packed.toString('utf8', 0, end));
  const metadata = Object.fromEntries(fields.map(([name, value]) => [name, Buffer.from(value, 'base64')]));
  return { metadata, data: packed.subarray(end + 1) };
}

function encrypt(payload: Payload, id: string, key: Buffer): Payload {
  const nonce = randomBytes(NONCE_BYTES);
  const cipher = createCipheriv(CIPHER, key, nonce);
  return {
    metadata: { encoding: Buffer.from(ENCRYPTED), 'encryption-key-id': Buffer.from(id) },
    data: Buffer.concat([nonce, cipher.update(pack(payload)), cipher.final(), cipher.getAuthTag()]),
  };
}

function decrypt(payload: Payload, keys: PayloadKeys): Payload {
  if (textOf(payload.metadata?.encoding) !== ENCRYPTED) return payload;
  const id = textOf(payload.metadata?.['encryption-key-id']);
  const key = keys.get(id);
  const data = Buffer.from(payload.data ?? []);
  if (!key) throw missingPayloadKey(id);
  try {
    const decipher = createDecipheriv(CIPHER, key, data.subarray(0, NONCE_BYTES), { authTagLength: TAG_BYTES });
    decipher.setAuthTag(data.subarray(-TAG_BYTES));
    return unpack(Buffer.concat([decipher.update(data.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]));
  } catch {
    throw new CountersignError(
      'invalid_config',
      `The key "${id}" in COUNTERSIGN_PAYLOAD_KEYS does not open what was encrypted under that ID. Use the workers' value.`,
    );
  }
}

function missingPayloadKey(id: string): CountersignError {
  return new CountersignError(
    'invalid_config',
    `Temporal's data is encrypted with the key "${excerpt(id, 32)}", which COUNTERSIGN_PAYLOAD_KEYS does not hold. Add it: what is sent without it is not encrypted.`,
  );
}

/** With no keys the codec encrypts nothing, and only says which key is missing. Plain payloads always pass. */
export function payloadCodec(keys: PayloadKeys): PayloadCodec {
  const [current] = keys;
  return {
    encode: async (payloads) => (current ? payloads.map((payload) => encrypt(payload, ...current)) : payloads),
    decode: async (payloads) => payloads.map((payload) => decrypt(payload, keys)),
  };
}
