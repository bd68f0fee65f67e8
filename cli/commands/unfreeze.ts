import type { Command } from 'commander';
import { signDecision } from '../../auth/decision.js';
import { loadSettings } from '../../config/settings.js';
import { callsHeldBy, describeScope, liftFreeze, unfreezingOf } from '../../engine/freezes.js';
import { freezesInForce } from '../../store/freezes.js';
import { withDatabase } from '../database.js';
import { print } from '../output.js';
import { keyOption, unlockKey } from '../signing/key.js';
import { labelled } from '../signing/request-view.js';
import type { SignOptions } from '../signing/sign.js';
import { confirm, display } from '../signing/terminal.js';

async function unfreeze(id: string, { key: keyFile, reason, yes }: SignOptions): Promise<void> {
  const key = await unlockKey(keyFile);
  await withDatabase(async (database) => {
    const unfreezing = await unfreezingOf(database.sql, id);
    const held = await callsHeldBy(database.sql, unfreezing);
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
    const jws = await signDecision(unfreezing, { verdict: 'approve', reason }, key);
    const { subject } = await liftFreeze(database, loadSettings().taskQueue, id, jws);
    const remaining = await freezesInForce(database.sql);
    print({ id, liftedBy: subject, held, remaining }, [
      `Lifted ${id}.`,
      ...remaining.map((other) => `Still frozen as ${other.id}: ${describeScope(other)}.`),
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
