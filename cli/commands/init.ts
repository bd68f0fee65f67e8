import { existsSync, writeFileSync } from 'node:fs';
import type { Command } from 'commander';
import { CountersignError } from '../../protocol/errors.js';
import { FIRST_CONFIG } from '../dev/first-config.js';
import { makeDevFolder } from '../dev/folder.js';
import { table } from '../format.js';
import { print } from '../output.js';

const FILE = 'countersign.config.ts';

const NEXT_STEPS = [
  ['  countersign dev', 'leave it running, and go on in another terminal'],
  ['  countersign run assistant "What do we owe?" --wait', 'a task that only reads'],
  ['  countersign run assistant "Pay INV-1001" --wait', 'a task that waits for a signature, and says how to give it'],
];

function init(): void {
  if (existsSync(FILE)) {
    throw new CountersignError('conflict', `${FILE} exists and was left as it is. Run it with \`countersign dev\`.`);
  }
  writeFileSync(FILE, FIRST_CONFIG, { flag: 'wx' });
  makeDevFolder();
  print({ config: FILE }, [
    `Wrote ${FILE}. Its agent uses a stand-in until you set COUNTERSIGN_MODEL_URL and COUNTERSIGN_MODEL.`,
    '',
    'Next:',
    ...table(NEXT_STEPS),
  ]);
}

export function define(command: Command): void {
  command.action(init);
}
