import type { Config } from '../config/define.js';
import type { Environment } from '../config/settings.js';
import type { Logger } from '../protocol/log.js';

export interface WorkerOptions {
  config: Config;
  /** Takes the place of the process's environment and of `.countersign/`. */
  env?: Environment;
  /** Tool queues to serve, and `'loop'` for the rest: workflows, the model and other tools. Default: all. */
  queues?: string[];
  /** Default: JSON lines on stderr. */
  log?: Logger;
}

export interface Health {
  ok: boolean;
  /** `running`, or else how it stands, such as `initialized`, `draining` or `failed`. */
  worker: string;
  /** `stalled` means that the database answers a new statement, but has left another unanswered for five seconds. */
  database: 'ok' | 'unreachable' | 'stalled' | 'read_only';
  temporal: 'ok' | 'unreachable';
}

export interface Worker {
  /** Serves until `shutdown` is called, then closes its connections. */
  run(): Promise<void>;
  /** Takes no new work and lets running activities end. Resolves when `run` has. */
  shutdown(): Promise<void>;
  /** Answers within two seconds, and never throws. */
  health(): Promise<Health>;
}
