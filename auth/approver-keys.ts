import {
  createCipheriv,
  createHash,
  createPrivateKey,
  createPublicKey,
  generateKeyPairSync,
  type KeyObject,
  randomBytes,
  scryptSync,
} from 'node:crypto';
import { CountersignError } from '../protocol/errors.js';
import type { Passkey, StandIn } from '../protocol/passkey.js';

/** PEM text: PKCS#8 for the private key, SPKI for the public. */
export function newApproverKey(passphrase?: string): { privateKey: string; publicKey: string } {
  const { privateKey, publicKey } = generateKeyPairSync('ed25519');
  return {
    privateKey: passphrase
      ? lockKey(privateKey, passphrase)
      : String(privateKey.export({ type: 'pkcs8', format: 'pem' })),
    publicKey: String(publicKey.export({ type: 'spki', format: 'pem' })),
  };
}

export function needsPassphrase(pem: string): boolean {
  return pem.includes('BEGIN ENCRYPTED PRIVATE KEY');
}

// A key pasted into a config arrives indented, on one line, or with its line breaks escaped.
function derOf(pem: string, label: string): Buffer | undefined {
  const body = new RegExp(`-----BEGIN ${label}-----([^-]+)-----END`).exec(pem)?.[1];
  return body === undefined ? undefined : Buffer.from(body.replace(/\\[rn]|\s/g, ''), 'base64');
}

function keyFrom(read: () => KeyObject, problem: string): KeyObject {
  try {
    return read();
  } catch {
    throw new CountersignError('invalid_input', problem);
  }
}

function ed25519(read: () => KeyObject, problem: string): KeyObject {
  const key = keyFrom(read, problem);
  if (key.asymmetricKeyType === 'ed25519') return key;
  throw new CountersignError(
    'invalid_input',
    `The key is ${key.asymmetricKeyType}, not Ed25519. Make one with \`countersign keys new\`.`,
  );
}

export function readPrivateKey(pem: string, passphrase = ''): KeyObject {
  const key = derOf(pem, '(?:ENCRYPTED )?PRIVATE KEY') ?? '';
  return ed25519(
    () => createPrivateKey({ key, format: 'der', type: 'pkcs8', passphrase }),
    needsPassphrase(pem)
      ? 'The passphrase does not open the key.'
      : 'The key is not a private key in PKCS#8 PEM form. Make one with `countersign keys new`.',
  );
}

const spki = (pem: string): KeyObject =>
  createPublicKey({ key: derOf(pem, 'PUBLIC KEY') ?? '', format: 'der', type: 'spki' });

/** Authenticators make keys for ES256, EdDSA or RS256. */
export function readPasskeyKey(pem: string): KeyObject {
  const key = keyFrom(() => spki(pem), 'The key is not a public key in SPKI PEM form, as the inbox prints it.');
  const { asymmetricKeyType: type, asymmetricKeyDetails: { namedCurve, modulusLength = 0 } = {} } = key;
  if (type === 'ed25519' || namedCurve === 'prime256v1' || (type === 'rsa' && modulusLength >= 2048)) return key;
  throw new CountersignError('invalid_input', "A passkey's key is P-256, Ed25519, or RSA of 2,048 bits or more.");
}

/** A passkey in software for the inbox at `origin`, and the parts of its entry in the config. */
export function standInFor(pem: string, origin: string): { standIn: StandIn; publicKey: string; passkey: Passkey } {
  const key = readPrivateKey(pem);
  const passkey = { id: keyIdOf(key), origin };
  return {
    standIn: { ...passkey, privateKey: key.export({ type: 'pkcs8', format: 'der' }).toString('base64url') },
    publicKey: String(createPublicKey(key).export({ type: 'spki', format: 'pem' })),
    passkey,
  };
}

export function readPublicKey(pem: string): KeyObject {
  return ed25519(() => spki(pem), 'The key is not a public key in SPKI PEM form, as `countersign keys new` prints it.');
}

/** Both halves of a key pair have the same ID. */
export function keyIdOf(key: KeyObject): string {
  const publicKey = key.type === 'public' ? key : createPublicKey(key);
  return createHash('sha256')
    .update(publicKey.export({ type: 'spki', format: 'der' }))
    .digest('base64url');
}

// Node locks a key with 2,048 rounds of PBKDF2, and has no setting for more. `lockKey` writes the same standard file
// (PKCS#8 with PBES2, RFC 8018) with scrypt in their place (RFC 7914), which Node and OpenSSL open as it is.

/** A guess fills 16 MiB, eight times over. OpenSSL refuses to open a key that takes twice the memory. */
const COST = { N: 16_384, r: 8, p: 8 };

/** One DER value, of under 256 bytes. */
function der(tag: number, ...parts: Uint8Array[]): Buffer {
  const body = Buffer.concat(parts);
  const length = body.length < 128 ? [body.length] : [0x81, body.length];
  return Buffer.from([tag, ...length, ...body]);
}

const sequence = (...parts: Buffer[]): Buffer => der(0x30, ...parts);
const octets = (bytes: Buffer): Buffer => der(0x04, bytes);
const integer = (value: number): Buffer => der(0x02, Buffer.from(value < 128 ? [value] : [value >> 8, value & 0xff]));
const objectId = (hex: string): Buffer => der(0x06, Buffer.from(hex, 'hex'));

const PBES2 = objectId('2a864886f70d01050d');
const SCRYPT = objectId('2b06010401da47040b');
const AES_256_CBC = objectId('60864801650304012a');

/** PEM text, on which each guess at the passphrase is slow. */
function lockKey(key: KeyObject, passphrase: string): string {
  const salt = randomBytes(16);
  const iv = randomBytes(16);
  const cipher = createCipheriv('aes-256-cbc', scryptSync(passphrase, salt, 32, COST), iv);
  const encrypted = Buffer.concat([cipher.update(key.export({ type: 'pkcs8', format: 'der' })), cipher.final()]);
  const derivation = sequence(SCRYPT, sequence(octets(salt), integer(COST.N), integer(COST.r), integer(COST.p)));
  const scheme = sequence(PBES2, sequence(derivation, sequence(AES_256_CBC, octets(iv))));
  const body = sequence(scheme, octets(encrypted))
    .toString('base64')
    .replace(/.{1,64}/g, '$&\n');
  return `-----BEGIN ENCRYPTED PRIVATE KEY-----\n${body}-----END ENCRYPTED PRIVATE KEY-----\n`;
}
