import type { Command } from 'commander';
import { newApproverKey } from '../../auth/approver-keys.js';
import { newDeploymentSecret, parseDeploymentKeys } from '../../auth/deployment-keys.js';
import type { ApproverEntry } from '../../config/define.js';
import { loadSettings } from '../../config/settings.js';
import { checkLabel } from '../../protocol/ids.js';
import { note, print } from '../output.js';
import { writeNew } from '../signing/files.js';
import { choosePassphrase } from '../signing/key.js';

interface Options {
  subject: string;
  name?: string;
  role: string[];
  tenant: string[];
  out: string;
  passphrase: boolean;
}

/** Other commands take lists with commas, and a role named `treasury,cfo` would never match a policy. */
const listOf = (words: string[]): string[] => words.flatMap((word) => word.split(',')).map((word) => word.trim());

async function makeKey({ subject, name, out, passphrase, ...lists }: Options): Promise<void> {
  const roles = listOf(lists.role);
  const tenants = listOf(lists.tenant);
  checkLabel('subject', subject);
  for (const role of roles) checkLabel('role', role);
  for (const tenant of tenants) checkLabel('tenant', tenant);
  const { privateKey, publicKey } = newApproverKey(passphrase ? await choosePassphrase() : undefined);
  await writeNew(out, privateKey);
  const entry: ApproverEntry = { subject, name: name || undefined, publicKey, roles, tenants };
  note(`Wrote ${out}, which is for you alone. Have this added to \`approvers\` in the config:`);
  print(entry, JSON.stringify(entry, null, 2).split('\n'));
}

function defineNew(command: Command): void {
  command
    .description("write an approver's private key, and print their entry for the config")
    .requiredOption('--subject <subject>', 'the `sub` of your identity tokens')
    .requiredOption('--tenant <tenants...>', "the tenants that you sign for, or '*' for all")
    .option('--role <roles...>', 'the roles that you hold', ['approver'])
    .option('--name <name>', 'how others see your signature')
    .option('--out <file>', 'where the key goes', 'approver.pem')
    .option('--no-passphrase', 'leave the key unprotected')
    .action(makeKey);
}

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

function defineDeployment(command: Command): void {
  command
    .description('print a new deployment secret and its public key')
    .option('--public', 'print the public key of the configured secret instead')
    .action((options: { public?: true }) => (options.public ? printConfigured() : printNew()));
}

export function define(command: Command): void {
  defineNew(command.command('new'));
  defineDeployment(command.command('deployment'));
}
