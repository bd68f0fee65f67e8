import { existsSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, inject, test } from 'vitest';
import { createDatabase } from '../../store/schema.js';
import { cli, folderWith, startCli } from '../support/cli.js';
import { eventually, sharedStack } from '../support/stack.js';

const { stack, rows } = await sharedStack();
const token = await stack.token();

// The tool runs until the test lets it end.
const CONFIG = `
import { existsSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { defineTool, outcome, z } from 'countersign';
import { scriptedModel } from 'countersign/testing';
const book = defineTool({
  name: 'book', description: 'Book an entry.', effect: 'write', repeatable: true, timeout: '2m', input: z.object({}),
  async run() {
    writeFileSync('began', '');
    while (!existsSync('may-end')) await sleep(20);
    return outcome.ok({});
  },
});
export default {
  tools: [book],
  agents: [{ name: 'clerk', instructions: '', model: scriptedModel([{ tool: 'book' }, 'Done.']) }],
  identity: ${JSON.stringify(stack.identity)},
};`;

/** Starts a command and a task, and returns once the task's tool is running. */
async function busy(command, queue) {
  const cwd = folderWith({ 'other.ts': CONFIG });
  const env = { ...stack.env, COUNTERSIGN_TASK_QUEUE: queue, COUNTERSIGN_LOG_LEVEL: 'info' };
  const serving = startCli([command, '--config', 'other.ts', '--json'], { cwd, env });
  await eventually(() => serving.stdout);
  await cli(['run', 'clerk', 'Book it.', '--id', queue, '--token', token], { env });
  await eventually(() => existsSync(join(cwd, 'began')));
  return { cwd, serving };
}

test.concurrent('worker drains on SIGTERM, and logs only JSON', async () => {
  const { cwd, serving } = await busy('worker', 'draining');
  serving.child.kill('SIGTERM');
  await eventually(() => serving.stderr.includes('Stopping'));
  writeFileSync(join(cwd, 'may-end'), '');
  const { code, stderr } = await serving.ended;
  expect(code).toBe(0);
  expect(await rows("select state from effects where task_id = 'acme/draining'")).toEqual([{ state: 'applied' }]);
  const logs = stderr
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  expect(logs.at(-1).msg).toBe('The worker has stopped.');
});

test.concurrent('dev uses the servers that are configured, and a second Ctrl-C does not wait for a tool', async () => {
  const { cwd, serving } = await busy('dev', 'interrupted');
  expect(JSON.parse(serving.stdout)).toEqual({
    temporalAddress: stack.env.TEMPORAL_ADDRESS,
    uiUrl: null,
    databaseUrl: stack.databaseUrl,
    url: expect.stringMatching(/^http:..127.0.0.1:/),
  });
  expect(readdirSync(join(cwd, '.countersign')).filter((name) => /^(temporal|postgres|deployment)/.test(name))).toEqual(
    [],
  );
  await eventually(() => !serving.child.kill('SIGINT'));
  expect((await serving.ended).code).toBe(130);
});

test.concurrent('dev --no-worker needs no config, and other terminals find its servers', async () => {
  const cwd = folderWith();
  const dev = startCli(['dev', '--no-worker'], { cwd, env: { ...stack.env, COUNTERSIGN_TENANT_CLAIM: 'org' } });
  await eventually(() => dev.stdout.includes('Ready, with no worker'));
  const { json } = await cli(['run', 'clerk', 'Book it.', '--id', 'later', '--json'], { cwd });
  expect(json).toEqual({ taskId: 'dev/later', status: 'waiting' });
  dev.child.kill('SIGTERM');
  expect((await dev.ended).code).toBe(0);
});

test.concurrent('migrate prepares an empty database, once', async () => {
  const env = {
    ...stack.env,
    DATABASE_URL: await createDatabase(inject('servers').databaseUrl, `${stack.env.TEMPORAL_NAMESPACE}_empty`),
  };
  expect((await cli(['effects'], { env })).stderr).toContain('Run `countersign migrate`');
  expect((await cli(['migrate', '--json'], { env })).json.migrations).toContain('001_initial');
  expect((await cli(['migrate'], { env })).stdout).toBe('PostgreSQL: up to date\nTemporal: up to date\n');
});
