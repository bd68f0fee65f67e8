import type { Command } from 'commander';
import { addSigning, type SignOptions, signOne } from '../signing/sign.js';

export function define(command: Command): void {
  addSigning(command, 'kept with your signature, and read by the model').action((id: string, options: SignOptions) =>
    signOne(id, { verdict: 'reject' }, options),
  );
}
