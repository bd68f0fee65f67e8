import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { freshPage, GENERATED } from './generated.js';

test.each(Object.keys(GENERATED))('%s says what the code does', async (page) => {
  expect(readFileSync(page, 'utf8'), 'Run `npm run docs`').toBe(await freshPage(page));
});
