// An authenticator and a browser in software, which share no code with the product and can misbehave.
import { createHash, generateKeyPairSync, randomBytes, sign } from 'node:crypto';

export const ORIGIN = 'https://inbox.example.com';

const KEYS = {
  ES256: () => generateKeyPairSync('ec', { namedCurve: 'P-256' }),
  EdDSA: () => generateKeyPairSync('ed25519'),
  RS256: () => generateKeyPairSync('rsa', { modulusLength: 2048 }),
};
const sha256 = (data) => createHash('sha256').update(data).digest();

/** `entry` is for the config. `touch(faults)` is for `signWithPasskey`. */
export function newPasskey(entry, algorithm = 'ES256') {
  const { publicKey, privateKey } = KEYS[algorithm]();
  const id = randomBytes(16).toString('base64url');
  const touch =
    ({ flags = 0x1d, domain = new URL(ORIGIN).hostname, ...client } = {}) =>
    async (bytes) => {
      const challenge = Buffer.from(bytes).toString('base64url');
      const json = Buffer.from(JSON.stringify({ type: 'webauthn.get', challenge, origin: ORIGIN, ...client }));
      const data = Buffer.concat([sha256(domain), Buffer.from([flags, 0, 0, 0, 0])]);
      const signature = sign(algorithm === 'EdDSA' ? null : 'sha256', Buffer.concat([data, sha256(json)]), privateKey);
      return {
        id,
        authenticatorData: data.toString('base64url'),
        clientDataJSON: json.toString('base64url'),
        signature: signature.toString('base64url'),
      };
    };
  const pem = publicKey.export({ type: 'spki', format: 'pem' });
  return {
    entry: {
      roles: ['approver', 'operator'],
      tenants: ['*'],
      ...entry,
      publicKey: pem,
      passkey: { id, origin: ORIGIN },
    },
    touch,
    privateKey,
  };
}
