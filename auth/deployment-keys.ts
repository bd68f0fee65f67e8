import { createPrivateKey, createPublicKey, hkdfSync, type KeyObject, randomBytes } from 'node:crypto';
import { CountersignError } from '../protocol/errors.js';

/** One secret yields both keys, so that a deployment has one line to keep safe. */
export interface DeploymentKey {
  /** X25519: opens task envelopes. */
  opening: KeyObject;
  /** Ed25519: signs audit files. */
  signing: KeyObject;
  /** Both public halves, as `COUNTERSIGN_PUBLIC_KEY` holds them. */
  publicKey: string;
}

// RFC 8410: the DER that precedes a raw 32-byte private key.
const PKCS8_PREFIX = { X25519: '302e020100300506032b656e04220420', Ed25519: '302e020100300506032b657004220420' };

function derive(secret: string, curve: keyof typeof PKCS8_PREFIX): KeyObject {
  const seed = Buffer.from(hkdfSync('sha256', secret, '', `countersign ${curve}`, 32));
  const key = Buffer.concat([Buffer.from(PKCS8_PREFIX[curve], 'hex'), seed]);
  return createPrivateKey({ key, format: 'der', type: 'pkcs8' });
}

const rawPublicKey = (key: KeyObject): string | undefined => createPublicKey(key).export({ format: 'jwk' }).x;

export function newDeploymentSecret(): string {
  return `cssk_${randomBytes(32).toString('base64url')}`;
}

/** Reads `COUNTERSIGN_DEPLOYMENT_KEYS`: the current secret, then any older ones, separated by commas. */
export function parseDeploymentKeys(secrets: string | undefined): [DeploymentKey, ...DeploymentKey[]] {
  const [current, ...older] = (secrets ?? '').split(/[\s,]+/).filter(Boolean);
  if (!current || [current, ...older].some((secret) => !/^cssk_[\w-]{43}$/.test(secret))) {
    const problem = current ? 'holds something other than deployment secrets' : 'is not set';
    throw new CountersignError(
      'invalid_config',
      `COUNTERSIGN_DEPLOYMENT_KEYS ${problem}. Make a secret with \`countersign keys deployment\`.`,
    );
  }
  const keyOf = (secret: string): DeploymentKey => {
    const opening = derive(secret, 'X25519');
    const signing = derive(secret, 'Ed25519');
    return { opening, signing, publicKey: `cspk_${rawPublicKey(opening)}.${rawPublicKey(signing)}` };
  };
  return [keyOf(current), ...older.map(keyOf)];
}

export interface PublicKeys {
  sealing: KeyObject;
  verifying: KeyObject;
}

export function parsePublicKey(publicKey: string | undefined): PublicKeys {
  const [, sealing, verifying] = /^cspk_([\w-]{43})\.([\w-]{43})$/.exec(publicKey?.trim() ?? '') ?? [];
  if (!sealing || !verifying) {
    throw new CountersignError(
      'invalid_config',
      `COUNTERSIGN_PUBLIC_KEY ${publicKey ? 'is not a deployment public key' : 'is not set'}. ` +
        'Take it from `countersign keys deployment`, or run this beside `countersign dev`.',
    );
  }
  const keyOf = (crv: string, x: string): KeyObject => createPublicKey({ key: { kty: 'OKP', crv, x }, format: 'jwk' });
  return { sealing: keyOf('X25519', sealing), verifying: keyOf('Ed25519', verifying) };
}
