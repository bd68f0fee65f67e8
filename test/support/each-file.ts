import { afterAll, vi } from 'vitest';

// Each file gets our own modules anew and leaves nothing behind. Only dependencies stay loaded.
vi.resetModules();
afterAll(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
  vi.useRealTimers();
});
