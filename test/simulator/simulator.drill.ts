import { expect, inject, test } from 'vitest';
import { runSimulator } from './launch.js';

test('a longer simulation, on other seeds, has no finding', async () => {
  expect(await runSimulator(inject('servers'), '--seed', '1000', '--runs', '100')).toContain('no finding');
}, 900_000);
