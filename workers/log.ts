import { pino } from 'pino';
import { redact } from '../protocol/errors.js';
import type { Logger } from '../protocol/log.js';

/** JSON lines on stderr, which leaves stdout to a command's result. */
export function createLogger(level = 'info'): Logger {
  return pino(
    {
      level,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
      hooks: { streamWrite: redact },
    },
    process.stderr,
  );
}
