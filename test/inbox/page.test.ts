// The page as files. What it does in a browser is in the drill.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { describeChanges } from '../../engine/gate/warnings.js';
import { ROUTES } from '../../inbox/routes.js';
import { comparisonIn } from '../../protocol/request-view.js';
import { pageFor } from '../../server/inbox.js';
import { OPERATIONS } from '../../service/table.js';
import { cli, folderWith } from '../support/cli.js';

const door = 'https://door.example.com/pay';

test('the whole page is at most 150 KB gzipped', () => {
  const sizes = [...pageFor({ door }).files.values()].map(({ text }) => gzipSync(text).length);
  expect(sizes.reduce((sum, size) => sum + size)).toBeLessThanOrEqual(150_000);
});

test("the page's routes are the service's", () => {
  expect(ROUTES).toEqual(Object.fromEntries(Object.keys(ROUTES).map((name) => [name, OPERATIONS[name].route])));
});

test('--out writes a page that carries its own policy, and may reach only its door', async () => {
  const cwd = folderWith();
  expect((await cli(['inbox', '--door', door, '--out', 'site', '--json'], { cwd })).json.files).toHaveLength(5);
  const [html, headers] = ['index.html', '_headers'].map((name) => readFileSync(join(cwd, 'site', name), 'utf8'));
  expect(html).toMatch(
    /Policy" content="default-src 'none'; script-src 'self';.* connect-src https:\/\/door\.example\.com;/,
  );
  expect(html).not.toMatch(/unsafe|standIn|(src|href)="(\w+:|\/\/)/);
  expect(headers).toContain("frame-ancestors 'none'");
});

test.each(['door.example.com', 'http://door.example.com', 'https://a;b.example.com', 'https://me:secret@example.com'])(
  'the door %s is refused',
  (given) => expect(() => pageFor({ door: given })).toThrow('must be plain'),
);

test("a stand-in's key is in none of the page's files", () => {
  const standIn = { id: 'public-id', origin: 'http://localhost:8701', privateKey: 'secret-key' };
  const served = JSON.stringify([...pageFor({ door, standIn }).files]);
  expect([served.includes('public-id'), served.includes('secret-key')]).toEqual([true, false]);
});

test("the old and the new value are found in the gate's warning", () => {
  const [warning] = describeChanges('acme/a#1', [{ field: 'payee', was: 'A to B', is: null }]);
  expect(comparisonIn(warning, {})).toEqual(['A to B', 'null']);
});
