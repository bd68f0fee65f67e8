import { readdirSync, readFileSync } from 'node:fs';
import { expect, inject, test } from 'vitest';
import { OPERATIONS } from '../../service/table.js';
import { runSimulator } from './launch.js';

test('a short seeded simulation has no finding', async () => {
  expect(await runSimulator(inject('servers'), '--seed', '1', '--runs', '12')).toMatch(/ \d{2,} sends .* no finding/);
}, 290_000);

test('each operation of the service is a move', () => {
  const folder = new URL('moves/', import.meta.url);
  const moves = readdirSync(folder)
    .map((file) => readFileSync(new URL(file, folder), 'utf8'))
    .join('\n');
  const missing = Object.keys(OPERATIONS).filter(
    (name) => !new RegExp(`perform\\('${name}'|^  ${name}: \\(`, 'm').test(moves),
  );
  expect(missing).toEqual([]);
});
