import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';
import { BaseSequencer, type TestSpecification } from 'vitest/node';

const source = (path: string) => fileURLToPath(new URL(path, import.meta.url));

/** These spend their time waiting for restarts. At the end of a run they would leave the machine idle. */
const waitsMuch = ({ moduleId }: TestSpecification): number =>
  Number(/test\/(chaos|kit|local)\/|cli\/dev\./.test(moduleId));

class WaitersFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    return (await super.sort(files)).sort((a, b) => waitsMuch(b) - waitsMuch(a));
  }
}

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
    execArgv: ['--single-threaded-gc', '--max-semi-space-size=64', '--initial-old-space-size=512'],
    sequence: { sequencer: WaitersFirst },
    testTimeout: 90_000,
    hookTimeout: 180_000,
  },
});
