import { afterAll, vi } from 'vitest';
import { endCommands } from './cli.js';

// Files share a process and its modules, so each must leave nothing behind.
afterAll(async () => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
  vi.useRealTimers();
  await endCommands();
});
