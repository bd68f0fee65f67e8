import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { LIAR } from './terms.mjs';

// One run shows both things, since starting the servers costs more than the payments do.
test('under faults, only the tool that lies pays twice, and the checker says so', async () => {
  const faults = ['postgres', 'temporal', 'freeze'];
  const args = [
    '--import',
    'tsx',
    'test/chaos/main.ts',
    '--tasks',
    '12',
    '--faults',
    faults.join(),
    '--liar',
    '--json',
  ];
  const { code, stdout, stderr } = await promisify(execFile)(process.execPath, args).catch((error) => error);
  expect(stdout, stderr).not.toBe('');
  const report = JSON.parse(stdout);
  expect(report).toMatchObject({
    finished: true,
    crashes: [],
    struck: Object.fromEntries(faults.map((kind) => [kind, 1])),
  });
  expect(new Set(report.findings.map(({ kind, tool }) => `${kind} ${tool}`))).toEqual(
    new Set([`duplicated ${LIAR}`, `net ${LIAR}`]),
  );
  expect(code).toBe(1);
}, 400_000);
