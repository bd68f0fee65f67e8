// The page as files. What it does in a browser is in the drill.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, get } from 'node:http';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { describeChanges } from '../../engine/gate/warnings.js';
import { ROUTES } from '../../inbox/routes.js';
import { comparisonIn } from '../../protocol/request-view.js';
import { inboxListener, pageFor } from '../../server/inbox.js';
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

test("a stand-in's key is served under its own host name alone", async () => {
  const standIn = { id: 'a', origin: 'http://localhost:8701', privateKey: 'a' };
  const server = createServer(inboxListener({ door, standIn })).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const statusFor = async (host) => {
    const [response] = await once(
      get({ host: '127.0.0.1', port: server.address().port, headers: { host } }),
      'response',
    );
    return response.resume().statusCode;
  };
  expect([await statusFor('localhost:8701'), await statusFor('example.com:8701')]).toEqual([200, 421]);
  server.close();
});

test("the old and the new value are found in the gate's warning", () => {
  const [warning] = describeChanges('acme/a#1', [{ field: 'payee', was: 'A to B', is: null }]);
  expect(comparisonIn(warning, {})).toEqual(['A to B', 'null']);
});
