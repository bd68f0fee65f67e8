// Node locks a key with 2,048 rounds of PBKDF2, and has no setting for more. This writes the same standard file
// (PKCS#8 with PBES2, RFC 8018) with scrypt in their place (RFC 7914), which Node and OpenSSL open as it is.
import { createCipheriv, type KeyObject, randomBytes, scryptSync } from 'node:crypto';

/** 16 MiB, eight times over. OpenSSL refuses to open a key that takes twice the memory. */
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
export function lockKey(key: KeyObject, passphrase: string): string {
  const [salt, iv] = [randomBytes(16), randomBytes(16)];
  const cipher = createCipheriv('aes-256-cbc', scryptSync(passphrase, salt, 32, COST), iv);
  const encrypted = Buffer.concat([cipher.update(key.export({ type: 'pkcs8', format: 'der' })), cipher.final()]);
  const derivation = sequence(SCRYPT, sequence(octets(salt), integer(COST.N), integer(COST.r), integer(COST.p)));
  const scheme = sequence(PBES2, sequence(derivation, sequence(AES_256_CBC, octets(iv))));
  const body = sequence(scheme, octets(encrypted))
    .toString('base64')
    .replace(/.{1,64}/g, '$&\n');
  return `-----BEGIN ENCRYPTED PRIVATE KEY-----\n${body}-----END ENCRYPTED PRIVATE KEY-----\n`;
}
