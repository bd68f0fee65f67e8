import type { Command } from 'commander';
import { asValue } from '../signing/choice.js';
import { addSigning, type SignOptions, signOne } from '../signing/sign.js';

export function define(command: Command): void {
  // The value is parsed in the action, because commander would turn a parser's `null` into an empty string.
  addSigning(command, 'kept with your signature')
    .requiredOption('--value <json>', 'the answer, which must fit the schema that `show` prints')
    .action((id: string, options: SignOptions & { value: string }) =>
      signOne(id, { verdict: 'answer', result: asValue(options.value) }, options),
    );
}
