// `npm run record -- NAME` records this release's histories and database. Add a folder; never change an older one.
import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client, Connection } from '@temporalio/client';
import { historyToJSON } from '@temporalio/common/lib/proto-utils';
import { startStack } from 'countersign/testing';
import { config, first, RECORDED, steps } from './scenario.js';

const folder = `${RECORDED}/${process.argv[2]}`;
mkdirSync(folder);
const stack = await startStack();
try {
  await stack.startWorker(config);
  const client = stack.client();
  const token = await stack.token();
  const requestOf = async (id, number = 1) => {
    for (let tries = 0; tries < 300; tries++) {
      const request = await client.show(`acme/${id}#${number}`).catch(() => sleep(200));
      if (request) return request;
    }
    throw new Error(`The task ${id} opened no request.`);
  };
  for (const [id, script] of Object.entries(steps)) {
    await client.start({ agent: 'puppet', goal: 'Do the work.', input: { steps: script }, id, token });
  }
  for (const [id, verdict] of Object.entries({ paid: 'approve', parked: 'approve', aborted: 'abort' })) {
    await client.decide({ request: await requestOf(id), verdict, key: first.key });
  }
  await requestOf('cancelled');
  await client.cancel('acme/cancelled');
  await Promise.all(['paid', 'cancelled', 'aborted'].map((id) => client.result(`acme/${id}`)));
  await requestOf('aborted', 2);

  const connection = await Connection.connect({ address: stack.env.TEMPORAL_ADDRESS });
  const histories = {};
  for await (const { workflowId, history } of new Client({ connection }).workflow.list().intoHistories()) {
    // These fields name the recording machine, and replay reads none of them.
    const anonymous = (field, value) =>
      /^(identity|stackTrace)$/.test(field) ? '' : field === 'normalName' ? undefined : value;
    histories[workflowId] = JSON.parse(historyToJSON(history), anonymous);
  }
  await connection.close();
  writeFileSync(`${folder}/histories.json`, `${JSON.stringify(histories).replace(/\d+@[\w.-]+/g, 'worker')}\n`);

  const dump = execFileSync('pg_dump', ['--inserts', '--no-owner', '--no-privileges', stack.databaseUrl], {
    encoding: 'utf8',
  });
  // Without psql's own commands and the settings that only some versions know.
  writeFileSync(`${folder}/database.sql`, dump.replace(/^(\\|--|SET ).*\n/gm, '').replace(/\n{2,}/g, '\n'));
} finally {
  await stack.stop();
}
