import type { Command } from 'commander';

type Entry = [name: string, summary: string, load: () => Promise<{ define(command: Command): void }>];

/** In the order of `--help`. Only the command that runs is loaded, with all that it imports. */
export const COMMANDS: Entry[] = [
  // Setting up

  // Tasks
  ['cancel', 'stop a task; a started effect still settles', () => import('./commands/cancel.js')],

  // Requests

  // Records

  // Operating
  ['keys', 'make keys for an approver or a deployment', () => import('./commands/keys.js')],
];
