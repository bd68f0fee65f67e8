import { createHmac, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { webhook } from 'countersign';
import { afterAll, describe, expect, test } from 'vitest';
import { eventually } from '../support/stack.js';
import { openDesk } from './desk.js';

const secretBytes = randomBytes(32);
const secret = `whsec_${secretBytes.toString('base64')}`;

const posts = [];
const receiver = createServer(async (request, response) => {
  const body = await text(request);
  const event = JSON.parse(body);
  const first = !posts.some((post) => post.event.id === event.id);
  posts.push({ url: request.url, headers: request.headers, body, event });
  if (request.url.startsWith('/moved')) return response.writeHead(307, { location: '/elsewhere' }).end();
  if (request.url.startsWith('/reset')) return request.socket.destroy();
  response.writeHead(event.taskId === 'acme/flaky' && first ? 503 : 204).end();
});
await once(receiver.listen(0, '127.0.0.1'), 'listening');
afterAll(() => receiver.close().closeAllConnections());
const origin = `http://127.0.0.1:${receiver.address().port}`;

const send = webhook({ url: `${origin}/events`, secret });
const broken = [];
function notify(event, options) {
  if (event.tenant === 'acme') return send(event, options);
  broken.push(event.tenant);
  if (event.tenant === 'throws') throw new Error('The hook is broken.');
  return new Promise(() => {});
}
const { ask, client, lose, paid, sign, start } = await openDesk({ notify, stalledAfter: '1s' });

const postsOf = (taskId, type) => posts.filter(({ event }) => event.taskId === taskId && event.type === type);
const heard = (taskId, type) => eventually(() => postsOf(taskId, type)[0]);

describe.concurrent('events', () => {
  test('a request is announced with a signature as it opens and closes', async () => {
    const request = await ask({ id: 'paid' });
    const { headers, body, event } = await heard(request.taskId, 'request.opened');
    const content = `${headers['webhook-id']}.${headers['webhook-timestamp']}.${body}`;
    expect(headers['webhook-signature']).toBe(
      `v1,${createHmac('sha256', secretBytes).update(content).digest('base64')}`,
    );
    expect(headers['webhook-id']).toBe(event.id);
    expect(Math.abs(headers['webhook-timestamp'] - Date.now() / 1000)).toBeLessThan(300);
    expect(event).toMatchObject({ amount: request.amount, payee: 'Nordwind GmbH', batch: null });
    expect(event.request).toMatchObject({ id: request.id, amount: request.amount, payee: 'Nordwind GmbH' });

    await sign(request);
    expect((await heard(request.taskId, 'request.closed')).event.outcome).toBe('approve');
  });

  test('a request that nobody answers is announced before it expires, and after', async () => {
    const { taskId } = await start('payables', { input: [{ id: 'late', expiresIn: '2s' }] });
    const { event } = await heard(taskId, 'request.expiring');
    expect(Date.parse(event.request.deadline) - Date.parse(event.at)).toBe(500);
    expect((await heard(taskId, 'request.closed')).event.outcome).toBe('expired');
  });

  test('a failed task is announced', async () => {
    const request = await lose('aborted');
    await sign(request, 'treasury', { verdict: 'abort' });
    expect((await heard(request.taskId, 'task.failed')).event.error.code).toBe('aborted');
  });

  test('a task that waits with no request open is announced as stalled', async () => {
    const request = await ask({ id: 'stuck', bank: 'busy' });
    await sign(request);
    await eventually(() => postsOf(request.taskId, 'task.stalled').some(({ event }) => event.since > request.openedAt));
  });

  test('a failed delivery comes again with the same ID and body', async () => {
    await ask({ id: 'flaky' });
    const [first, second] = await eventually(
      () => postsOf('acme/flaky', 'request.opened')[1] && postsOf('acme/flaky', 'request.opened'),
    );
    expect([second.headers['webhook-id'], second.body]).toEqual([first.headers['webhook-id'], first.body]);
  });
});

test.each(['throws', 'hangs'])('a hook that %s holds up no task', async (tenant) => {
  const request = await ask({ id: tenant }, { caller: { tenant } });
  await eventually(() => broken.includes(tenant));
  await sign(request);
  expect((await client.result(request.taskId)).status).toBe('completed');
  expect(paid).toContain(tenant);
});

describe('webhook', () => {
  test.each([
    ['moved', 'The webhook answered 307, and only 2xx counts as delivered.'],
    ['reset', /^The webhook could not be reached \(\w+\)\.$/],
  ])('fails on /%s, and keeps the URL out of its error', async (path, message) => {
    const sending = webhook({ url: `${origin}/${path}/T0KEN`, secret })(
      { id: path },
      { signal: new AbortController().signal },
    );
    const error = await sending.catch((thrown) => thrown);
    expect(error.message).toMatch(message);
    expect(error.cause).toBeUndefined();
    expect(posts.map(({ url }) => url)).not.toContain('/elsewhere');
  });

  test.each([
    ['url', { url: 'hooks/T0KEN' }],
    ['url', { url: origin.replace('//', '//user:T0KEN@') }],
    ['secret', { secret: undefined }],
    ['secret', { secret: 'whsec_T0KENabc' }],
    ['secret', { secret: 'a T0KEN that is long enough but is not base64' }],
  ])('refuses a bad %s without repeating it', (field, bad) => {
    const make = () => webhook({ url: origin, secret, ...bad });
    expect(make).toThrow(`The webhook, ${field}:`);
    expect(make).not.toThrow('T0KEN');
  });
});
