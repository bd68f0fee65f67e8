import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

const source = (path: string) => fileURLToPath(new URL(path, import.meta.url));

export default defineConfig({
  resolve: {
    alias: [
      { find: /^countersign$/, replacement: source('index.ts') },
      { find: /^countersign\/client$/, replacement: source('client/index.ts') },
      { find: /^countersign\/testing$/, replacement: source('testing/index.ts') },
    ],
  },
  test: {
    include: ['test/**/*.test.ts'],
    globalSetup: 'test/support/servers.ts',
    // Files share a process, because loading Temporal's SDK anew for each takes a fifth of the run.
    isolate: false,
    setupFiles: 'test/support/each-file.ts',
    // Tests mostly wait on servers, so this pays even on two cores.
    maxWorkers: 4,
    // The cores are full, so collecting garbage seldom and on one thread is cheapest.
    execArgv: ['--single-threaded-gc', '--max-semi-space-size=64', '--initial-old-space-size=512'],
    testTimeout: 90_000,
    hookTimeout: 180_000,
  },
});
