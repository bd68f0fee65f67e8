import { createHash, createPrivateKey, createPublicKey, generateKeyPairSync, type KeyObject } from 'node:crypto';
import { CountersignError } from '../protocol/errors.js';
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

function ed25519(read: () => KeyObject, problem: string): KeyObject {
  let key: KeyObject;
  try {
    key = read();
  } catch {
    throw new CountersignError('invalid_input', problem);
  }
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

export function readPublicKey(pem: string): KeyObject {
  return ed25519(
    () => createPublicKey({ key: derOf(pem, 'PUBLIC KEY') ?? '', format: 'der', type: 'spki' }),
    'The key is not a public key in SPKI PEM form, as `countersign keys new` prints it.',
  );
}

/** The same for both halves of a key pair. */
export function keyIdOf(key: KeyObject): string {
  const publicKey = key.type === 'public' ? key : createPublicKey(key);
  return createHash('sha256')
    .update(publicKey.export({ type: 'spki', format: 'der' }))
    .digest('base64url');
}
