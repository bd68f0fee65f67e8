import type { KeyObject } from 'node:crypto';
import { Option } from 'commander';
import { needsPassphrase, readPrivateKey } from '../../auth/approver-keys.js';
import { loadSettings } from '../../config/settings.js';
import { CountersignError } from '../../protocol/errors.js';
import { readText } from './files.js';
import { requireTerminal, screen } from './terminal.js';

export const keyOption = (): Option =>
  new Option('--key <file>', 'your private key, in PKCS#8 PEM form').makeOptionMandatory();

const givenPassphrase = (): string | undefined => loadSettings().env.COUNTERSIGN_KEY_PASSPHRASE;

async function askHidden(message: string): Promise<string> {
  const { default: password } = await import('@inquirer/password');
  return password({ message }, { output: screen() }).catch(() => {
    throw new CountersignError('refused', 'No passphrase was given, so nothing was done.');
  });
}

export async function unlockKey(file: string): Promise<KeyObject> {
  const pem = await readText('the key file', file);
  const given = givenPassphrase();
  if (given || !needsPassphrase(pem)) return readPrivateKey(pem, given);
  requireTerminal('The key needs its passphrase: set COUNTERSIGN_KEY_PASSPHRASE.');
  return readPrivateKey(pem, await askHidden('Passphrase:'));
}

export async function choosePassphrase(): Promise<string> {
  const given = givenPassphrase();
  if (given) return given;
  requireTerminal('Set COUNTERSIGN_KEY_PASSPHRASE, or pass --no-passphrase.');
  const passphrase = await askHidden('Passphrase for the new key:');
  if (!passphrase) {
    throw new CountersignError('invalid_input', 'The passphrase is empty. For a key with none, pass --no-passphrase.');
  }
  if (passphrase === (await askHidden('The same again:'))) return passphrase;
  throw new CountersignError('invalid_input', 'The two passphrases differ, so no key was made. Try again.');
}
