import { mkdtempSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { z } from 'zod';
import { readLines } from '../../cli/jsonl.js';
import { parseInput } from '../../cli/tasks/submission.js';
import { limits } from '../../protocol/limits.js';
import { checkWork } from '../../protocol/work.js';

const folder = mkdtempSync(join(tmpdir(), 'countersign-limits-'));
afterAll(() => rmSync(folder, { recursive: true }));

function read(text, size?) {
  const file = join(folder, 'lines.jsonl');
  writeFileSync(file, text);
  if (size) truncateSync(file, size);
  return readLines(file, z.unknown(), (_, { number }) => number);
}

test('a file is refused by the name of the limit that it is over', async () => {
  await expect(read('{}', limits.jsonlBytes + 1)).rejects.toThrow(`limit of ${limits.jsonlBytes} bytes. Split`);
  await expect(read(`{}\n${'['.repeat(limits.jsonlLineBytes + 1)}`)).rejects.toThrow(/line 2: .*bytes for a line/);
  const last = `${'\n'.repeat(limits.jsonlLines - 1)}{}\n`;
  expect(await read(last)).toEqual([limits.jsonlLines]);
  for (const more of ['{}', '\n{}']) await expect(read(last + more)).rejects.toThrow(`${limits.jsonlLines} lines`);
});

test('--input is held to the limit on nesting', () => {
  const nested = (levels) => '['.repeat(levels) + ']'.repeat(levels);
  expect(parseInput(nested(limits.nesting))).toHaveLength(1);
  for (const levels of [limits.nesting + 1, 50_000]) {
    expect(() => parseInput(nested(levels))).toThrow(`the limit is ${limits.nesting} levels`);
  }
});

test('a full goal and input pass, unless control characters would swell them past what Temporal takes', () => {
  const work = (character) => ({
    agent: 'a',
    goal: character.repeat(limits.goalBytes),
    input: 'x'.repeat(limits.inputBytes - 2),
  });
  expect(() => checkWork(work('"'))).not.toThrow();
  expect(() => checkWork(work('\u0001'))).toThrow(`limit of ${limits.workJsonBytes} bytes as JSON`);
});
