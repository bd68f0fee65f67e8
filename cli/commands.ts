import type { Definition } from './options.js';

type Entry = [name: string, summary: string, load: () => Promise<Definition>];

/** In the order of `--help`. Only the command that runs is loaded, with all that it imports. */
export const COMMANDS: Entry[] = [
  // Setting up
  ['init', 'write a config that runs at once', () => import('./commands/init.js')],
  [
    'dev',
    'run Temporal, PostgreSQL, a worker, the HTTP door and the inbox on this machine',
    () => import('./commands/dev.js'),
  ],
  ['token', 'mint a token that dev accepts', () => import('./commands/token.js')],
  ['tools', 'list, search, check and evaluate the tool catalog', () => import('./commands/tools.js')],

  // Tasks
  ['run', 'start a task, or a file of tasks', () => import('./commands/run.js')],
  ['call', 'make one call of a tool, with every gate and no model', () => import('./commands/call.js')],
  ['status', 'show what a task did and what it waits for', () => import('./commands/status.js')],
  ['list', 'list tasks', () => import('./commands/list.js')],
  ['cancel', 'stop tasks; a send that has begun still ends', () => import('./commands/cancel.js')],
  ['schedule', 'start tasks on a calendar', () => import('./commands/schedule.js')],

  // Requests
  ['pending', 'list the requests that wait for a signature', () => import('./commands/pending.js')],
  ['show', 'print one request in full', () => import('./commands/show.js')],
  ['approve', 'sign for a request', async () => (await import('./commands/verdicts.js')).approve],
  ['reject', 'sign against a request', async () => (await import('./commands/verdicts.js')).reject],
  [
    'edit',
    "change a call's arguments, for others to approve",
    async () => (await import('./commands/verdicts.js')).edit,
  ],
  ['answer', "answer a tool's question", async () => (await import('./commands/verdicts.js')).answer],
  ['resolve', 'answer unknown outcomes or stuck tasks', () => import('./commands/resolve.js')],
  ['review', 'walk the inbox, or sign a batch', () => import('./commands/review.js')],

  // Mandates
  ['mandate', 'ask for, list or end bounds inside which payments need nobody', () => import('./commands/mandate.js')],
  [
    'exposure',
    'show the most that could leave in 24 hours with no new signature',
    async () => (await import('./commands/limits.js')).exposureCommand,
  ],

  // Holds
  ['freeze', 'stop every send, or those of a tenant or a tool', () => import('./commands/freeze.js')],
  ['unfreeze', "lift a freeze, with an operator's key", () => import('./commands/unfreeze.js')],
  ['upcoming', 'add up the payments that wait, by day', () => import('./commands/upcoming.js')],
  ['limits', 'show what each money limit has left', async () => (await import('./commands/limits.js')).limitsCommand],

  // Records
  ['effects', 'list the ledger, or check or release an effect', () => import('./commands/effects.js')],
  ['undo', "reverse a task's effects, newest first", () => import('./commands/undo.js')],
  ['reconcile', "hold a bank's statement against the ledger", () => import('./commands/reconcile.js')],
  ['audit', 'export or verify the signed record of a task or a period', () => import('./commands/audit.js')],

  // Operating
  ['worker', 'serve tasks until SIGTERM', () => import('./commands/worker.js')],
  ['serve', 'serve the HTTP door until SIGTERM', () => import('./commands/serve.js')],
  ['inbox', "serve the approvers' web page, or write it for a static host", () => import('./commands/inbox.js')],
  ['migrate', 'prepare PostgreSQL and Temporal', () => import('./commands/migrate.js')],
  ['recover', 'mend the loss of Temporal, or a restore of PostgreSQL', () => import('./commands/recover.js')],
  ['revoke', 'stop the tasks and tokens of a subject', () => import('./commands/revoke.js')],
  ['keys', 'make keys for an approver or a deployment', () => import('./commands/keys.js')],
  ['doctor', 'check a deployment, and say how to mend it', () => import('./commands/doctor.js')],
  ['codec', 'let the Temporal UI read encrypted payloads', () => import('./commands/codec.js')],
  ['prune', 'drop old transcripts; the ledger and signatures stay', () => import('./commands/prune.js')],
];
