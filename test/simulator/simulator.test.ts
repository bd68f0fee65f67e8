import { expect, inject, test } from 'vitest';
import { runSimulator } from './launch.js';

test('a short seeded simulation has no finding', async () => {
  expect(await runSimulator(inject('servers'), '--seed', '1', '--runs', '12')).toMatch(/ \d{2,} sends .* no finding/);
}, 180_000);
