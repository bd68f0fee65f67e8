import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { decodeJwt } from 'jose';
import { expect, test } from 'vitest';
import { birthOf } from '../../local/process.js';
import { cli, folderWith, startCli } from '../support/cli.js';
import { eventually } from '../support/stack.js';

const root = fileURLToPath(new URL('../..', import.meta.url));
const serversIn = (cwd) => readdirSync(join(cwd, '.countersign', 'running')).map((name) => Number(name.split('.')[1]));

async function startDev(cwd) {
  const dev = startCli(['dev', '--json'], { cwd });
  await eventually(() => dev.stdout.endsWith('\n'), 150_000);
  expect(Object.keys(JSON.parse(dev.stdout)), dev.stdout).toEqual([
    'temporalAddress',
    'uiUrl',
    'databaseUrl',
    'url',
    'inboxUrl',
  ]);
  return dev;
}

test('init writes a well-typed config once, and keeps the keys of dev out of git', async () => {
  const compilerOptions = {
    typeRoots: [join(root, 'node_modules/@types')],
    paths: {
      countersign: [join(root, 'dist/index.d.ts')],
      'countersign/testing': [join(root, 'dist/testing/index.d.ts')],
    },
  };
  const tsconfig = JSON.stringify({ extends: join(root, 'tsconfig.json'), compilerOptions, include: ['*.ts'] });
  const cwd = folderWith({ 'tsconfig.json': tsconfig, 'package.json': '{"type":"module"}' });
  const exec = (command, ...args) => execFileSync(command, args, { cwd, encoding: 'utf8' });
  expect((await cli(['init'], { cwd })).stdout).toContain('countersign dev');
  expect(exec(join(root, 'node_modules/.bin/tsc'))).toBe('');
  exec('git', 'init', '--quiet');
  expect(exec('git', 'check-ignore', '.countersign/approver.pem')).toBe('.countersign/approver.pem\n');

  writeFileSync(join(cwd, 'countersign.config.ts'), 'mine');
  expect((await cli(['init', '--json'], { cwd })).json.error.code).toBe('conflict');
  expect(readFileSync(join(cwd, 'countersign.config.ts'), 'utf8')).toBe('mine');
});

test('init, dev, run and approve work across a kill -9, and Ctrl-C leaves nothing', { timeout: 300_000 }, async () => {
  const cwd = folderWith();
  const run = (...args) => cli([...args, '--json'], { cwd });
  await run('init');
  const first = await startDev(cwd);
  expect(first.stderr).toContain('a development approver signs as approver, operator');
  for (const name of ['settings.env', 'approver.pem', 'token.secret', 'deployment.secret']) {
    expect(statSync(join(cwd, '.countersign', name)).mode & 0o777, name).toBe(0o600);
  }
  const [anyGoal, minted] = await Promise.all([
    run('run', 'assistant', 'Hello', '--wait'),
    run('token', '--tenant', 'acme'),
  ]);
  expect(anyGoal.json).toMatchObject({ status: 'completed', effects: [], output: expect.stringContaining('stand-in') });
  expect(decodeJwt(minted.json.token)).toMatchObject({ tenant_id: 'acme', scope: 'payments:write' });
  await run('run', 'assistant', 'Pay INV-1001', '--id', 'pay', '--token', minted.json.token);
  const answer = "countersign approve 'acme/pay#1' --key .countersign/approver.pem";
  await eventually(async () => (await cli(['status', 'acme/pay'], { cwd })).stdout.includes(answer));

  const { url, inboxUrl } = JSON.parse(first.stdout);
  const { origin, hash } = new URL(inboxUrl);
  expect(hash).toMatch(/^#key=[\w-]{64}$/);
  expect(await (await fetch(inboxUrl)).text()).toMatch(new RegExp(`${url}.*standIn`));
  const asked = await fetch(`${url}/v1/sign-ins/nonce`, { method: 'POST', headers: { origin } });
  expect(asked.headers.get('access-control-allow-origin')).toBe(origin);

  first.child.kill('SIGKILL');
  await first.ended;
  const second = await startDev(cwd);
  expect((await run('approve', 'acme/pay#1', '--key', '.countersign/approver.pem', '--yes')).code).toBe(0);
  const paid = await run('status', 'acme/pay', '--follow');
  expect(paid.json).toMatchObject({
    status: 'completed',
    effects: [{ businessKey: 'pay:INV-1001', status: 'applied' }],
  });

  const processes = serversIn(cwd);
  expect(processes).toHaveLength(3);
  second.child.kill('SIGINT');
  expect((await second.ended).code).toBe(0);
  expect(processes.filter(birthOf)).toEqual([]);
  expect(existsSync(join(cwd, '.countersign', 'postgres', 'data', 'postmaster.pid'))).toBe(false);
});
