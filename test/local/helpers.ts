import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Client, Connection } from '@temporalio/client';
import pg from 'pg';

export function tempFolders() {
  const made = [];
  return {
    make() {
      made.push(mkdtempSync(join(tmpdir(), 'countersign local é-')));
      return made.at(-1);
    },
    removeAll() {
      for (const folder of made.splice(0)) rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
    },
  };
}

export async function query(connectionString, sql) {
  // A broken connection also rejects the query.
  const client = new pg.Client({ connectionString }).on('error', () => {});
  try {
    await client.connect();
    return (await client.query(sql)).rows;
  } finally {
    await client.end();
  }
}

async function withWorkflows(address, use) {
  const connection = await Connection.connect({ address });
  try {
    return await use(new Client({ connection }).workflow);
  } finally {
    await connection.close();
  }
}

/** Writes to both servers, and returns a function that reads both back. */
export async function leaveData({ databaseUrl, temporalAddress }) {
  await query(databaseUrl, 'create table kept as select 42 as value');
  await withWorkflows(temporalAddress, (workflows) => workflows.start('kept', { workflowId: 'kept', taskQueue: 'q' }));
  return async () => ({
    rows: await query(databaseUrl, 'select value from kept'),
    workflow: (await withWorkflows(temporalAddress, (workflows) => workflows.getHandle('kept').describe())).status.name,
  });
}

export const KEPT = { rows: [{ value: 42 }], workflow: 'RUNNING' };

export const claimFiles = (dataDir) => readdirSync(join(dataDir, 'running'));
