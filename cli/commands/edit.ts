import type { Command } from 'commander';
import { taskOfRequest } from '../../protocol/ids.js';
import type { JsonObject } from '../../protocol/json.js';
import { shellWord } from '../../protocol/text.js';
import { usageError } from '../options.js';
import { note } from '../output.js';
import { asChange } from '../signing/choice.js';
import { addSigning, type SignOptions, signOne } from '../signing/sign.js';

async function edit(id: string, options: SignOptions & { set: JsonObject }): Promise<void> {
  if (!options.reason?.trim()) throw usageError('--reason must say why the call is edited');
  await signOne(id, { verdict: 'edit', set: options.set }, options);
  note(`A new request takes its place, for others to sign: countersign status ${shellWord(taskOfRequest(id))}`);
}

export function define(command: Command): void {
  addSigning(command, 'required: why, kept with your signature')
    .requiredOption('--set <field=json>', 'an editable argument and its new value; may be repeated', asChange)
    .action(edit);
}
