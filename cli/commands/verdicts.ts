// The commands that sign one verdict on one request.
import { taskOfRequest } from '../../protocol/ids.js';
import type { JsonObject } from '../../protocol/json.js';
import { shellWord } from '../../protocol/text.js';
import { type Definition, usageError } from '../options.js';
import { note } from '../output.js';
import { asChange, asValue } from '../signing/choice.js';
import { addSigning, type SignOptions, signOne } from '../signing/sign.js';

export const approve: Definition = {
  define(command) {
    addSigning(command, 'kept with your signature').action((id: string, options: SignOptions) =>
      signOne(id, { verdict: 'approve' }, options),
    );
  },
};

export const reject: Definition = {
  define(command) {
    addSigning(command, 'kept with your signature, and read by the model').action((id: string, options: SignOptions) =>
      signOne(id, { verdict: 'reject' }, options),
    );
  },
};

export const answer: Definition = {
  define(command) {
    // The value is parsed in the action, because commander would turn a parser's `null` into an empty string.
    addSigning(command, 'kept with your signature')
      .requiredOption('--value <json>', 'the answer, which must fit the schema that `show` prints')
      .action((id: string, options: SignOptions & { value: string }) =>
        signOne(id, { verdict: 'answer', result: asValue(options.value) }, options),
      );
  },
};

async function signEdit(id: string, options: SignOptions & { set: JsonObject }): Promise<void> {
  if (!options.reason?.trim()) throw usageError('--reason must say why the call is edited');
  await signOne(id, { verdict: 'edit', set: options.set }, options);
  note(`A new request takes its place, for others to sign: countersign status ${shellWord(taskOfRequest(id))}`);
}

export const edit: Definition = {
  define(command) {
    addSigning(command, 'required: why, kept with your signature')
      .requiredOption('--set <field=json>', 'an editable argument and its new value; may be repeated', asChange)
      .action(signEdit);
  },
};
