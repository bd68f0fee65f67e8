import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import getPort from 'get-port';
import { describe, expect, test } from 'vitest';
import { cli, cliHere, folderWith, startCli } from '../support/cli.js';

const closed = `127.0.0.1:${await getPort({ host: '127.0.0.1' })}`;
const away = { TEMPORAL_ADDRESS: closed, DATABASE_URL: `postgres://app:hunter2-hunter2@${closed}/app` };

describe.concurrent('every command', () => {
  test('--help loads no library but the argument parser', async () => {
    const { code, stdout, stderr } = await cli(['--help'], { env: { NODE_DEBUG: 'esm' } });
    expect(code).toBe(0);
    expect(stdout).toMatch(/^ {2}run +start a task/m);
    expect(new Set(stderr.match(/(?<=node_modules\/)[\w@-]+/g))).toEqual(new Set(['commander']));
  });

  test.for([
    [['stauts'], 'Did you mean status?'],
    [['run', 'assistant'], 'Name an agent and a goal'],
    [['run', 'a', 'b', '--input', '{"account":12345678901234567890}'], '12345678901234567890 would be rounded'],
    [['run', '--file', 'tasks.jsonl'], '--file needs --batch'],
    [['effects', '--since', '01/02/2026'], 'Expected a duration such as 24h'],
  ])('exits with 2 for %j', async ([args, cause]) => {
    const { code, json } = await cliHere(['--json', ...args], { env: away });
    expect({ code, json }).toEqual({
      code: 2,
      json: { error: { code: 'usage', message: expect.stringContaining(cause) } },
    });
  });

  test.for([
    [['effects'], /^error: Cannot reach PostgreSQL at 127\.0\.0\.1:\d+ .* Check DATABASE_URL.*\n$/],
    [['token'], /^error: Tokens are minted only in a folder where `countersign dev` runs\..*\n$/],
    [['run', 'assistant', 'Go.'], /^error: There is no token\. Pass --token.*\n$/],
  ])('fails in one line with a next step for %j', async ([args, line]) => {
    const { code, stdout, stderr } = await cli(args, { env: away });
    expect({ code, stdout, stderr }).toEqual({ code: 1, stdout: '', stderr: expect.stringMatching(line) });
    expect(stderr).not.toContain('hunter2');
  });

  test('prints one JSON value and ends, though the config logs and leaves a timer', async () => {
    const config = 'console.log("loading"); setInterval(() => {}, 1000); export default { agents: [] };';
    const cwd = folderWith({ 'countersign.config.ts': config });
    const { code, json, stderr } = await cli(['dev', '--json'], { cwd, env: away });
    expect([code, json.error.code, stderr]).toEqual([1, 'invalid_config', 'loading\n']);
    expect(() => readFileSync(join(cwd, '.countersign', '.gitignore'))).toThrow('ENOENT');
  });

  test('names the place of an error that nothing caught', async () => {
    const config = 'setTimeout(() => { throw new Error("boom"); }); await new Promise(() => {});';
    const { code, json } = await cli(['dev', '--json'], {
      cwd: folderWith({ 'countersign.config.ts': config }),
      env: away,
    });
    expect([code, json.error.message]).toEqual([1, expect.stringMatching(/"boom" at .*countersign\.config\.ts/)]);
  });

  test('is quiet when its reader has left', async () => {
    const { child, ended } = startCli(['--help']);
    child.stdout.destroy();
    expect(await ended).toMatchObject({ code: 0, stderr: '' });
  });
});

test('keys deployment makes a secret, and finds its public key again', async () => {
  const { secret, publicKey } = (await cliHere(['keys', '--json', 'deployment'])).json;
  const again = await cliHere(['keys', 'deployment', '--public'], { env: { COUNTERSIGN_DEPLOYMENT_KEYS: secret } });
  expect(again.stdout).toBe(`COUNTERSIGN_PUBLIC_KEY=${publicKey}\n`);
});
