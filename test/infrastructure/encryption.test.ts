import { afterEach, expect, test, vi } from 'vitest';
import { checkEncryption } from '../../store/connection.js';
import { openDatabase } from '../../store/database.js';

// Only the URL is read. Nothing here connects.
afterEach(() => vi.unstubAllEnvs());

test.each([
  'postgres://ledger:hunter2@db.test/ledger',
  'postgres://192.0.2.1/ledger?sslmode=',
  'postgres://[2001:db8::1]/ledger',
  'postgres://localhost/ledger?host=db.test',
  'postgres://127.0.0.1.db.test/ledger',
  'postgres://db.test/ledger?application_name=sslmode=disable',
])('%s would be plain text, and is refused', (url) => {
  expect(() => openDatabase(url)).toThrow(/^DATABASE_URL names another host and no `sslmode`(?!.*hunter2)/);
});

test.each([
  'postgres://db.test/ledger?sslmode=verify-full',
  'postgres://db.test/ledger?application_name=a&sslmode=disable',
  'postgres://localhost/ledger',
  'postgres://127.0.0.1:5433/ledger',
  'postgres://[::1]/ledger',
  'postgres://ledger@/ledger?host=/run/postgresql',
])('%s is taken', (url) => {
  expect(() => checkEncryption(url)).not.toThrow();
});

test("the driver's variables count as the URL does", () => {
  vi.stubEnv('PGHOST', 'db.test');
  expect(() => checkEncryption('postgres:///ledger')).toThrow('sslmode');
  for (const mode of ['verify-full', 'disable']) {
    vi.stubEnv('PGSSLMODE', mode);
    expect(() => checkEncryption('postgres:///ledger')).not.toThrow();
  }
});
