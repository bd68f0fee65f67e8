// `npm run record -- NAME` records this release's database and audit file. Add a folder; never change an older one.
import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { startStack } from 'countersign/testing';
import pg from 'pg';
import { config, first, RECORDED, steps } from './scenario.js';

const folder = `${RECORDED}/${process.argv[2]}`;
mkdirSync(folder);
const stack = await startStack();
try {
  const worker = await stack.startWorker(config);
  const client = stack.client();
  const token = await stack.token();
  const cli = (...args) =>
    execFileSync(process.execPath, ['dist/cli/main.js', ...args], { env: stack.env, encoding: 'utf8' });
  const requestOf = async (id, number = 1) => {
    for (let tries = 0; tries < 300; tries++) {
      const request = await client.show(`acme/${id}#${number}`).catch(() => sleep(200));
      if (request) return request;
    }
    throw new Error(`The task ${id} opened no request.`);
  };
  for (const [id, script] of Object.entries(steps)) {
    await client.start({ agent: 'puppet', goal: 'Do the work.', input: { steps: script }, id, token });
    if (id === 'holder') await requestOf(id);
  }
  for (const [id, verdict] of Object.entries({
    paid: 'approve',
    parked: 'approve',
    returned: 'approve',
    aborted: 'abort',
  })) {
    await client.decide({ request: await requestOf(id), verdict, key: first.key });
  }
  await requestOf('cancelled');
  await client.cancel('acme/cancelled');
  await Promise.all(['paid', 'cancelled', 'aborted'].map((id) => client.result(`acme/${id}`)));
  await requestOf('aborted', 2);
  await requestOf('long');
  const [returned] = (await client.result('acme/returned')).effects;

  // A release request lasts three days, and this one has to stay open. Nobody has seen it yet, so its date can move.
  await worker.shutdown();
  cli('effects', 'release', returned.key, '--reason', 'The bank sent it back.');
  const database = new pg.Client(stack.databaseUrl);
  await database.connect();
  await database.query(`
    update requests set body = jsonb_set(body::jsonb, '{deadline}', '"2126-01-01T00:00:00.000Z"') where kind = 'release'`);
  await database.end();
  await stack.startWorker(config);
  await requestOf('returned', 2);

  cli('audit', 'export', 'acme/paid', '--out', `${folder}/audit.json`);
  writeFileSync(`${folder}/deployment.pub`, `${stack.env.COUNTERSIGN_PUBLIC_KEY}\n`);

  const dump = execFileSync('pg_dump', ['--inserts', '--no-owner', '--no-privileges', stack.databaseUrl], {
    encoding: 'utf8',
  });
  // Without psql's own commands and the settings that only some versions know.
  writeFileSync(`${folder}/database.sql`, dump.replace(/^(\\|--|SET ).*\n/gm, '').replace(/\n{2,}/g, '\n'));
} finally {
  await stack.stop();
}
