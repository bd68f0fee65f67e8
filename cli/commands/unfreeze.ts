import type { Command } from 'commander';
import { signDecision } from '../../auth/decision.js';
import { describeScope } from '../../protocol/text.js';
import { print } from '../output.js';
import { withService } from '../service.js';
import { keyOption, unlockKey } from '../signing/key.js';
import { labelled } from '../signing/request-view.js';
import type { SignOptions } from '../signing/sign.js';
import { confirm, display } from '../signing/terminal.js';

async function unfreeze(id: string, { key: keyFile, reason, yes }: SignOptions): Promise<void> {
  const key = await unlockKey(keyFile);
  await withService(async (service) => {
    const { unfreezing, held } = await service.call('getUnfreezing', { id });
    display(
      labelled([
        ['Freeze', id],
        ['Deployment', unfreezing.deployment],
        ['Set', `${unfreezing.setAt} by ${unfreezing.setBy}`],
        ['Why', unfreezing.reason],
        ['Covers', describeScope(unfreezing)],
        ['Calls held', `${held}, to be sent once nothing else holds them`],
        ['Your reason', reason],
      ]),
    );
    await confirm('Lift it?', yes);
    // The kind is not taken on the door's word, or a payment's request could be signed here in its place.
    const signed = { ...unfreezing, kind: 'unfreeze' };
    const jws = await signDecision(signed, { verdict: 'approve', reason }, key);
    const lifted = await service.call('unfreeze', { id, decision: jws });
    print(lifted, [
      `Lifted ${id}.`,
      ...lifted.remaining.map((other) => `Still frozen as ${other.id}: ${describeScope(other)}.`),
    ]);
  });
}

export function define(command: Command): void {
  command
    .argument('<freeze>', 'an ID, as `freeze --list` has it')
    .addOption(keyOption())
    .option('--reason <text>', 'kept with your signature')
    .option('--yes', 'sign without being asked')
    .action(unfreeze);
}
