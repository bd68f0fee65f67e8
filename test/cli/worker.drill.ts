import { existsSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, inject, test } from 'vitest';
import { publishConfig } from '../../store/configs.js';
import { openDatabase } from '../../store/database.js';
import { createDatabase } from '../../store/schema.js';
import { cli, folderWith, startCli } from '../support/cli.js';
import { eventually, sharedStack } from '../support/stack.js';

const { stack, rows, temporal } = await sharedStack();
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

/** The stack's settings, with a task queue and an empty database that nothing has used. */
async function unused(queue) {
  const DATABASE_URL = await createDatabase(inject('servers').databaseUrl, `${stack.env.TEMPORAL_NAMESPACE}_${queue}`);
  return { ...stack.env, DATABASE_URL, COUNTERSIGN_TASK_QUEUE: queue };
}

/** Starts a command and a task, and returns once the task's tool is running. */
async function busy(command, settings) {
  const queue = settings.COUNTERSIGN_TASK_QUEUE;
  const cwd = folderWith({ 'other.ts': CONFIG });
  const env = { ...settings, COUNTERSIGN_LOG_LEVEL: 'info' };
  const serving = startCli([command, '--config', 'other.ts', '--json'], { cwd, env });
  await eventually(() => serving.stdout);
  await cli(['run', 'clerk', 'Book it.', '--id', queue, '--token', token], { env });
  await eventually(() => existsSync(join(cwd, 'began')));
  return { cwd, serving };
}

test.concurrent('worker drains on SIGTERM, and logs only JSON', async () => {
  const { cwd, serving } = await busy('worker', { ...stack.env, COUNTERSIGN_TASK_QUEUE: 'draining' });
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
  const env = await unused('interrupted');
  const { cwd, serving } = await busy('dev', env);
  expect(JSON.parse(serving.stdout)).toEqual({
    temporalAddress: stack.env.TEMPORAL_ADDRESS,
    uiUrl: null,
    inboxUrl: expect.stringMatching(/^http:\/\/localhost:\d+\/#key=/),
    databaseUrl: env.DATABASE_URL,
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
  const dev = startCli(['dev', '--no-worker'], {
    cwd,
    env: { ...(await unused('later')), COUNTERSIGN_TENANT_CLAIM: 'org' },
  });
  await eventually(() => dev.stdout.includes('Ready, with no worker'));
  const { json } = await cli(['run', 'clerk', 'Book it.', '--id', 'later', '--json'], { cwd });
  expect(json).toEqual({ taskId: 'dev/later', status: 'waiting' });
  dev.child.kill('SIGTERM');
  expect((await dev.ended).code).toBe(0);
});

/** Starts `dev`, and stops it once it is ready. The result is its error, if it had one. */
async function tryDev(cwd, env) {
  const dev = startCli(['dev', '--no-worker', '--json'], { cwd, env });
  await eventually(() => dev.stdout.endsWith('\n'));
  dev.child.kill('SIGTERM');
  await dev.ended;
  return JSON.parse(dev.stdout).error?.message;
}

test.concurrent("dev refuses another deployment's ledger or task queue, and leaves no trace", async () => {
  const cwd = folderWith();
  expect(await tryDev(cwd, stack.env)).toContain('a ledger that `dev` did not make');
  const env = await unused('taken');
  await temporal.workflow.start('agentTask', { workflowId: 'acme/real', taskQueue: 'taken' });
  await eventually(async () => (await temporal.workflow.count("TaskQueue = 'taken'")).count);
  expect(await tryDev(cwd, env)).toContain('uses the task queue "taken"');
  expect(readdirSync(cwd)).toEqual([]);
  expect((await cli(['effects'], { env })).stderr).toContain('no ledger here');
});

test.concurrent('dev goes back to its own ledger, also from a folder that has no list of them', async () => {
  const [cwd, env] = [folderWith({ 'countersign.config.ts': CONFIG }), await unused('own')];
  const dropList = () => rmSync(join(cwd, '.countersign', 'owned'));
  expect(await tryDev(cwd, env)).toBeUndefined();
  await temporal.workflow.start('agentTask', { workflowId: 'dev/mine', taskQueue: 'own' });
  await eventually(async () => (await temporal.workflow.count("TaskQueue = 'own'")).count);
  expect(await tryDev(cwd, env)).toBeUndefined();
  dropList();
  expect(await tryDev(cwd, { ...env, DATABASE_URL: stack.databaseUrl })).toContain('did not make');
  expect(await tryDev(cwd, env)).toBeUndefined();

  dropList();
  const { sql, close } = openDatabase(env.DATABASE_URL);
  await publishConfig(sql, 'own', { approvers: [{ subject: 'treasurer' }], limits: [], tools: [] }).finally(close);
  expect(await tryDev(cwd, env), 'real workers have served it since').toContain('did not make');
});

test.concurrent('migrate prepares an empty database, once', async () => {
  const env = await unused('empty');
  expect((await cli(['effects'], { env })).stderr).toContain('Run `countersign migrate`');
  expect((await cli(['migrate', '--json'], { env })).json.migrations).toContain('001_initial');
  expect((await cli(['migrate'], { env })).stdout).toBe('PostgreSQL: up to date\nTemporal: up to date\n');
});
