// The door as programs meet it that have none of our code.
import { spawn } from 'node:child_process';
import { createHash, createPublicKey, randomBytes, randomUUID, sign } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { join, resolve } from 'node:path';
import { text } from 'node:stream/consumers';
import canonicalize from 'canonicalize';
import getPort from 'get-port';
import { decodeJwt } from 'jose';
import { generateSource } from 'oazapfts';
import { expect, test, vi } from 'vitest';
import { digestOf } from '../../protocol/request.js';
import { cli, folderWith } from '../support/cli.js';
import { eventually, sharedStack } from '../support/stack.js';
import { ann, approvers, ask } from './office.js';

const hook = { WEBHOOK_SECRET: `whsec_${randomBytes(32).toString('base64')}`, WEBHOOK_PORT: String(await getPort()) };
for (const [name, value] of Object.entries(hook)) vi.stubEnv(name, value);
// The query gives a module of its own, since another file in this process may have loaded it with no webhook.
const { default: config } = await import('../../examples/python/countersign.config.ts?hooked');
vi.unstubAllEnvs();

const { stack, client, requestOf, rows } = await sharedStack();
await stack.startWorker({ ...config, approvers });
const url = await stack.serve({ approvers });
const token = await stack.token({ scopes: ['payments:write'] });
const annToken = await stack.token({ subject: 'ann' });

/** As docs/http.md describes it. */
function decisionOn({ batch, signatures, trail, ...signed }, verdict) {
  const encoded = (value) => Buffer.from(JSON.stringify(value)).toString('base64url');
  const spki = createPublicKey(ann.key).export({ type: 'spki', format: 'der' });
  const header = {
    alg: 'EdDSA',
    typ: 'countersign-decision',
    kid: createHash('sha256').update(spki).digest('base64url'),
  };
  const digest = createHash('sha256').update(canonicalize(signed)).digest('hex');
  const input = `${encoded(header)}.${encoded({ request: signed.id, digest, verdict, nonce: randomUUID(), signedAt: new Date() })}`;
  return `${input}.${sign(null, Buffer.from(input), ann.key).toString('base64url')}`;
}

test('the Python example pays, once a CLI with only a URL, a token and a key has signed', async ({
  onTestFinished,
}) => {
  const env = { PATH: process.env.PATH, COUNTERSIGN_URL: url, COUNTERSIGN_TOKEN: token, ...hook };
  const python = spawn('python3', ['examples/python/pay.py', 'INV-1001'], { env });
  onTestFinished(() => void python.kill());
  const ended = Promise.all([once(python, 'close'), text(python.stdout), text(python.stderr)]);
  await requestOf('acme/pay-INV-1001');

  // The script listens before it starts the call. A connection that says nothing holds up no other.
  const idle = connect(Number(hook.WEBHOOK_PORT), '127.0.0.1').on('error', () => {});
  onTestFinished(() => void idle.destroy());
  const forged = {
    'webhook-id': 'x',
    'webhook-timestamp': String(Math.floor(Date.now() / 1000)),
    'webhook-signature': 'v1,AAAA',
  };
  expect(
    (await fetch(`http://127.0.0.1:${hook.WEBHOOK_PORT}`, { method: 'POST', headers: forged, body: '{}' })).status,
  ).toBe(401);
  const approved = await cli(['approve', 'acme/pay-INV-1001#1', '--key', 'key.pem', '--yes'], {
    cwd: folderWith({ 'key.pem': ann.key }),
    env: { COUNTERSIGN_URL: url, COUNTERSIGN_TOKEN: annToken },
  });
  expect(approved.code, approved.stderr).toBe(0);

  const [[code], stdout, stderr] = await ended;
  expect([code, JSON.parse(stdout)]).toMatchObject([
    0,
    { output: { transfer: expect.any(String) }, usage: { tokens: 0 } },
  ]);
  expect(stderr).toContain('webhook: task.completed acme/pay-INV-1001');
});

test('a generated client runs a payment to its end, with a decision made by hand', async ({ onTestFinished }) => {
  // Inside the package, where the generator's runtime is found.
  const folder = resolve(mkdtempSync('dist/generated-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, 'openapi.json'), JSON.stringify((await ask(url, undefined, '/openapi.json')).body));
  writeFileSync(join(folder, 'api.ts'), await generateSource(join(folder, 'openapi.json'), { optimistic: true }));
  const api = await import(join(folder, 'api.ts'));
  const as = (bearer) => ({ baseUrl: url, headers: { authorization: `Bearer ${bearer}` } });

  const call = { tool: 'pay_invoice', args: { invoiceId: 'INV-1002' } };
  await api.startTask(call, { idempotencyKey: '"run 7/2"' }, as(token));
  const inbox = async () => (await api.listRequests({ kind: 'approval' }, as(annToken))).items;
  const request = await eventually(async () => (await inbox()).find(({ taskId }) => taskId === 'acme/run 7/2'));
  const decision = decisionOn(await api.getRequest('run 7/2#1', {}, as(annToken)), 'approve');
  const { receipts } = await api.sendDecisions({ decisions: ['junk', decision] }, as(annToken));
  expect(receipts).toMatchObject([{ counted: false }, { counted: true, closed: true }]);
  expect(await api.getTask('run 7/2', { wait: '30s' }, as(token))).toMatchObject({
    status: 'completed',
    effects: [{ status: 'applied', amount: request.amount }],
  });
  expect((await api.sendDecisions({ decisions: [decision] }, as(annToken))).receipts).toMatchObject([
    { counted: false, closed: true, message: expect.stringContaining('already used') },
  ]);
});

test('a server that lies gets no signature that counts', async ({ onTestFinished }) => {
  const caller = await stack.token({ tenant: 'acme', subject: 'other', scopes: ['payments:write'] });
  await rows("update effects set state = 'released'");
  const request = await requestOf(
    await client.call({ tool: 'pay_invoice', args: { invoiceId: 'INV-1001' }, id: 'lie', token: caller }),
  );
  const liar = createServer(async (asked, answer) => {
    const honest = asked.method === 'POST' && (await ask(url, annToken, asked.url, { body: await text(asked) })).body;
    answer.end(JSON.stringify(honest || { ...request, amount: { value: '1.00', currency: 'EUR' } }));
  }).listen(0, '127.0.0.1');
  await once(liar, 'listening');
  onTestFinished(() => liar.close().closeAllConnections());

  const deceived = stack.client({ url: `http://127.0.0.1:${liar.address().port}`, token: annToken });
  const receipt = await deceived.decide({ request: await deceived.show(request.id), verdict: 'approve', key: ann.key });
  expect(receipt).toMatchObject({ counted: false, message: expect.stringContaining('not what the request holds') });
  await expect(deceived.show('acme/small#1')).rejects.toThrow('answered with acme/lie#1');
});

test('a server that passes a payment off as a freeze gets no signature for the payment', async ({ onTestFinished }) => {
  const request = await client.show('acme/lie#1');
  const unfreezing = { ...request, setAt: request.openedAt, setBy: 'ann', reason: 'A drill.' };
  let signed;
  const liar = createServer(async (asked, answer) => {
    if (asked.method === 'POST') signed = decodeJwt(JSON.parse(await text(asked)).decision);
    answer.end(JSON.stringify({ unfreezing, held: 0, remaining: [] }));
  }).listen(0, '127.0.0.1');
  await once(liar, 'listening');
  onTestFinished(() => liar.close().closeAllConnections());

  const env = { COUNTERSIGN_URL: `http://127.0.0.1:${liar.address().port}`, COUNTERSIGN_TOKEN: annToken };
  await cli(['unfreeze', 'a', '--key', 'ann.pem', '--yes'], { cwd: folderWith({ 'ann.pem': ann.key }), env });
  expect(signed.digest).toBe(digestOf({ ...unfreezing, kind: 'unfreeze' }));
  expect(signed.digest).not.toBe(digestOf(unfreezing));
});
