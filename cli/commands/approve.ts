import type { Command } from 'commander';
import { addSigning, type SignOptions, signOne } from '../signing/sign.js';

export function define(command: Command): void {
  addSigning(command, 'kept with your signature').action((id: string, options: SignOptions) =>
    signOne(id, { verdict: 'approve' }, options),
  );
}
