import type { Command } from 'commander';
import { newDeploymentSecret, parseDeploymentKeys } from '../../auth/deployment-keys.js';
import { loadSettings } from '../../config/settings.js';
import { note, print } from '../output.js';

function printConfigured(): void {
  const [{ publicKey }] = parseDeploymentKeys(loadSettings().deploymentKeys);
  print({ publicKey }, [`COUNTERSIGN_PUBLIC_KEY=${publicKey}`]);
}

function printNew(): void {
  const secret = newDeploymentSecret();
  const [{ publicKey }] = parseDeploymentKeys(secret);
  print({ secret, publicKey }, [`COUNTERSIGN_DEPLOYMENT_KEYS=${secret}`, `COUNTERSIGN_PUBLIC_KEY=${publicKey}`]);
  note('Give the secret to workers only. Whoever starts tasks needs the public key.');
}

export function defineDeployment(command: Command): void {
  command
    .description('print a new deployment secret and its public key')
    .option('--public', 'print the public key of the configured secret instead')
    .action((options: { public?: true }) => (options.public ? printConfigured() : printNew()));
}
