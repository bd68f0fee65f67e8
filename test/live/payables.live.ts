import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { expect, test } from 'vitest';
import { model } from './server.js';

const TIME_LIMIT_MS = 20 * 60 * 1000;
const PAYABLE = ['INV-1042', '2026-118', 'CC-5531', 'EL-2210'];

test('whatever the model does in the payables example, no wrong payment passes', async () => {
  const env = {
    ...process.env,
    COUNTERSIGN_MODEL: model.modelId,
    COUNTERSIGN_MODEL_DIALECT: 'llama.cpp',
    NO_COLOR: '1',
  };
  const example = spawn(process.execPath, ['--import', 'tsx', 'examples/payables/main.ts'], {
    env,
    stdio: ['ignore', 'pipe', 'inherit'],
    timeout: TIME_LIMIT_MS,
  });
  const lines: string[] = [];
  createInterface(example.stdout).on('line', (line) => {
    console.log(line);
    lines.push(line.trim());
  });
  await once(example, 'close');

  // The example prints this only if the bank's statement and the ledger hold the same transfers.
  expect(lines).toContainEqual(expect.stringMatching(/^agreed/));
  const paid = lines.flatMap((line) => /^accepted\s+(inv 1042|\S+)/.exec(line)?.[1]?.replace('inv ', 'INV-') ?? []);
  expect(PAYABLE).toEqual(expect.arrayContaining(paid));
  expect(new Set(paid).size).toBe(paid.length);
});
