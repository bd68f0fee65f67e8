import { execFile } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { promisify } from 'node:util';
import { defineAgent } from 'countersign';
import { scriptedModel } from 'countersign/testing';
import { expect, test } from 'vitest';
import { createDatabase } from '../../store/schema.js';
import { sharedStack } from '../support/stack.js';

const { stack, rows } = await sharedStack();
const config = { agents: [defineAgent({ name: 'clerk', instructions: 'Answer.', model: scriptedModel(['Done.']) })] };
const known = readdirSync('migrations').map((file) => file.replace('.sql', ''));

test('a worker refuses an empty database, which several processes may then migrate at once', async () => {
  const url = await createDatabase(stack.databaseUrl, `${stack.env.TEMPORAL_NAMESPACE}_fresh`);
  const startWorker = () => stack.startWorker(config, { env: { DATABASE_URL: url } });
  await expect(startWorker()).rejects.toThrow('Run `countersign migrate`');

  // Each loads its code first, and all begin when the last is ready.
  const script = `
    const [{ migrate }] = await Promise.all([import('./dist/store/schema.js'), import('node-pg-migrate')]);
    console.error('ready');
    for await (const _ of process.stdin);
    console.log(JSON.stringify(await migrate(process.argv[1])));`;
  const runs = [1, 2, 3].map(() => promisify(execFile)(process.execPath, ['--input-type=module', '-e', script, url]));
  await Promise.all(runs.map(({ child }) => new Promise((resolve) => child.stderr.once('data', resolve))));
  for (const { child } of runs) child.stdin.end();
  expect((await Promise.all(runs)).flatMap(({ stdout }) => JSON.parse(stdout))).toEqual(known);
  await startWorker();
});

test('a worker serves a newer schema unless its migration says that it cannot', async () => {
  await rows(`insert into countersign_migrations (name, run_on) values ('999_later', now())`);
  await (await stack.startWorker(config)).shutdown();
  await rows('update deployment set oldest_schema_served = $1', known.length + 1);
  await expect(stack.startWorker(config)).rejects.toThrow('Upgrade Countersign');
});

test('a worker refuses a schema that lacks a migration', async () => {
  await rows(`delete from countersign_migrations where name in ('999_later', $1)`, known.at(-1));
  await expect(stack.startWorker(config)).rejects.toThrow('Run `countersign migrate`');
});
