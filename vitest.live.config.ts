import { defineConfig } from 'vitest/config';
import base from './vitest.config.js';

const HOURS = 60 * 60 * 1000;

export default defineConfig({
  resolve: base.resolve,
  test: { include: ['test/live/*.live.ts'], testTimeout: 4 * HOURS, fileParallelism: false },
});
