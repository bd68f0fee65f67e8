import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import pg from 'pg';
import { expect, inject, test } from 'vitest';
import { sharersOf } from '../../store/business-keys.js';
import { openDatabase } from '../../store/database.js';
import { createDatabase, migrate } from '../../store/schema.js';
import { usageOf } from '../../store/spending.js';
import { RECORDED } from './scenario.js';

test.each(['1', '2'])("format %s's keys and payees are found however they were spelt", async (format) => {
  const url = await createDatabase(inject('servers').databaseUrl, `fills_${randomUUID().slice(0, 8)}`);
  const admin = new pg.Client(url);
  await admin.connect();
  await admin.query(`set check_function_bodies = off; ${readFileSync(`${RECORDED}/${format}/database.sql`, 'utf8')}`);
  // As those releases stored a payee that had an invisible character.
  const { rows } = await admin
    .query(`reset search_path;
    update effects set business_key = 'pay:Ä\u200b', payee = 'MÜL\\u200bLER', currency = 'EUR', amount_minor = 5, sent_at = now()
    where key = (select min(key) from effects where state = 'applied') returning key`)
    .then((results) => results[1]);
  await admin.end();

  await migrate(url);
  const { sql, close } = openDatabase(url);
  const limit = { max: { currency: 'EUR' }, windowMs: 60_000, by: 'payee', otherTools: [] };
  expect(await sharersOf(sql, [{ tenant: 'acme', businessKey: 'pay:ä' }])).toMatchObject([
    { ...rows[0], businessKey: 'pay:Ä\u200b' },
  ]);
  expect(await usageOf(sql, limit, 'acme', { payee: 'Müller' })).toEqual({ spent: 5n, reserved: 0n });
  await close();
});
