// How long the CLI's commands take on a ledger, with DATABASE_URL and through the door.
import type { Arena } from './arena.js';
import type { Desk } from './desk.js';
import { timed } from './load.js';
import type { Batch } from './payment-run.js';

/** By the command's name: its milliseconds each way, start-up included. */
export type Timings = Record<string, { direct: number; door?: number }>;

type Commands = Record<string, string[]>;

/** These need the deployment's secret or its config, so no door serves them. */
const LOCAL = ['audit', 'migrate'];

function whileWaiting({ label, lines }: Batch): Commands {
  const task = `acme/${lines.at(-1)?.id}`;
  return {
    'status TASK': ['status', task],
    'status --batch': ['status', '--batch', label],
    'list --status waiting': ['list', '--status', 'waiting'],
    'list --status running': ['list', '--status', 'running'],
    pending: ['pending'],
    upcoming: ['upcoming'],
    exposure: ['exposure'],
  };
}

function oncePaid({ label, lines, file }: Batch): Commands {
  const id = lines.at(-1)?.id;
  return {
    'run --file, again': ['run', '--file', file, '--batch', label],
    list: ['list'],
    effects: ['effects'],
    'effects --business-key': ['effects', '--business-key', `pay:${id}`],
    'effects --csv': ['effects', '--csv'],
    limits: ['limits'],
    'mandate list': ['mandate', 'list'],
    'audit export TASK': ['audit', 'export', `acme/${id}`],
    migrate: ['migrate'],
  };
}

type Timer = Record<'whileWaiting' | 'oncePaid', (batch: Batch) => Promise<Timings>>;

export async function commandTimer({ stack }: Arena, desk: Desk): Promise<Timer> {
  const scopes = ['countersign:read', 'countersign:operate'];
  const throughDoor = { COUNTERSIGN_URL: await stack.serve(), COUNTERSIGN_TOKEN: await stack.token({ scopes }) };
  async function time(commands: Commands): Promise<Timings> {
    const timings: Timings = {};
    for (const [name, args] of Object.entries(commands)) {
      const direct = await timed(() => desk.cli(...args));
      const door = LOCAL.includes(args[0] ?? '') ? undefined : await timed(() => desk.cliWith(throughDoor, args));
      timings[name] = { direct, door };
      console.error(`${name}: ${Math.round(direct)} ms`);
    }
    return timings;
  }
  return {
    whileWaiting: (batch) => time(whileWaiting(batch)),
    oncePaid: (batch) => time(oncePaid(batch)),
  };
}
