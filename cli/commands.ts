import type { Command } from 'commander';

type Entry = [name: string, summary: string, load: () => Promise<{ define(command: Command): void }>];

/** In the order of `--help`. Only the command that runs is loaded, with all that it imports. */
export const COMMANDS: Entry[] = [
  // Setting up
  ['tools', 'list, search, check and evaluate the tool catalog', () => import('./commands/tools.js')],

  // Tasks
  ['cancel', 'stop a task; a started effect still settles', () => import('./commands/cancel.js')],

  // Requests
  ['pending', 'list the requests that wait for a signature', () => import('./commands/pending.js')],
  ['show', 'print one request in full', () => import('./commands/show.js')],
  ['approve', 'sign for a request', () => import('./commands/approve.js')],
  ['reject', 'sign against a request', () => import('./commands/reject.js')],
  ['resolve', 'answer an unknown outcome or a stuck task', () => import('./commands/resolve.js')],
  ['review', 'walk the inbox, or sign a batch', () => import('./commands/review.js')],

  // Records
  ['audit', 'export or verify the signed record of a task', () => import('./commands/audit.js')],

  // Operating
  ['keys', 'make keys for an approver or a deployment', () => import('./commands/keys.js')],
];
