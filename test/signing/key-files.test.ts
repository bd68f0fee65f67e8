import { execFileSync } from 'node:child_process';
import { generateKeyPairSync } from 'node:crypto';
import { expect, test } from 'vitest';
import { keyIdOf, newApproverKey, readPrivateKey, readPublicKey } from '../../auth/approver-keys.js';

const passphrase = 'öffne dich';
const openssl = (input, ...args) => execFileSync('openssl', args, { input, encoding: 'utf8' });

test('a new key is locked with scrypt, in a file that OpenSSL opens too', () => {
  const { privateKey, publicKey } = newApproverKey(passphrase);
  expect(openssl(privateKey, 'asn1parse')).toMatch(/:scrypt\n.*:4000\n.*:08\n.*:08\n.*:aes-256-cbc/s);
  expect(openssl(privateKey, 'pkey', '-pubout', '-passin', `pass:${passphrase}`)).toBe(publicKey);
  expect(keyIdOf(readPrivateKey(privateKey, passphrase))).toBe(keyIdOf(readPublicKey(publicKey)));
  expect(() => readPrivateKey(privateKey, 'a guess')).toThrow('does not open');
});

test('a key that was locked with PBKDF2 opens', () => {
  const { privateKey } = generateKeyPairSync('ed25519');
  const pem = privateKey.export({ type: 'pkcs8', format: 'pem', cipher: 'aes-256-cbc', passphrase });
  expect(readPrivateKey(pem, passphrase).equals(privateKey)).toBe(true);
});
