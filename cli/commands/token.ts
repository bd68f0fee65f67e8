import { type Command, Option } from 'commander';
import { CountersignError } from '../../protocol/errors.js';
import { checkLabel } from '../../protocol/ids.js';
import { DEV_CALLER, mintDevToken } from '../dev/folder.js';
import { asDuration, asList } from '../options.js';
import { print } from '../output.js';

interface Options {
  tenant: string;
  subject: string;
  scope?: string[];
  expiresIn: number;
}

async function token({ tenant, subject, scope, expiresIn }: Options): Promise<void> {
  checkLabel('tenant', tenant);
  checkLabel('subject', subject);
  const minted = await mintDevToken({ tenant, subject, scopes: scope }, expiresIn);
  if (!minted) {
    throw new CountersignError(
      'refused',
      'Tokens are minted only in a folder where `countersign dev` runs. Elsewhere, get one from your identity provider.',
    );
  }
  print({ token: minted }, [minted]);
}

export function define(command: Command): void {
  command
    .option('--tenant <tenant>', 'whose data the tools act on', DEV_CALLER.tenant)
    .option('--subject <subject>', 'who asks', DEV_CALLER.subject)
    .option('--scope <scopes>', 'separated by commas (default: all that the tools use)', asList)
    .addOption(new Option('--expires-in <duration>', 'its lifetime').argParser(asDuration).default(3_600_000, '1h'))
    .action(token);
}
