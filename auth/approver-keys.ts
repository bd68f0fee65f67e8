import { createHash, createPrivateKey, createPublicKey, generateKeyPairSync, type KeyObject } from 'node:crypto';
import { CountersignError } from '../protocol/errors.js';
import type { Passkey, StandIn } from '../protocol/passkey.js';
import { lockKey } from './locked-key.js';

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

/** The same for both halves of a key pair. */
export function keyIdOf(key: KeyObject): string {
  const publicKey = key.type === 'public' ? key : createPublicKey(key);
  return createHash('sha256')
    .update(publicKey.export({ type: 'spki', format: 'der' }))
    .digest('base64url');
}
