import { once } from 'node:events';
import { createServer } from 'node:http2';
import { createClient, defineAgent } from 'countersign';
import { scriptedModel } from 'countersign/testing';
import { expect, onTestFinished, test } from 'vitest';
import { loadSettings } from '../../config/settings.js';
import { addSearchAttributes } from '../../temporal/attributes.js';
import { createLink } from '../../temporal/link.js';
import { folderWith } from '../support/cli.js';
import { sharedStack } from '../support/stack.js';
import { makeCertificate, startTlsProxy } from './tls-proxy.js';

const { stack, temporal } = await sharedStack();
const config = { agents: [defineAgent({ name: 'clerk', instructions: 'Answer.', model: scriptedModel(['Done.']) })] };

const folder = folderWith();
const [authority, stranger] = ['authority', 'stranger'].map((name) => makeCertificate(folder, name));
const [server, caller] = ['temporal.test', 'caller'].map((name) => makeCertificate(folder, name, 'authority'));

async function behindProxy(options = {}) {
  const proxy = await startTlsProxy(stack.env.TEMPORAL_ADDRESS, { cert: server.cert, key: server.key, ...options });
  onTestFinished(proxy.close);
  return {
    TEMPORAL_ADDRESS: proxy.address,
    TEMPORAL_TLS_SERVER_CA_CERT_PATH: authority.certPath,
    TEMPORAL_TLS_SERVER_NAME: 'temporal.test',
  };
}

function clientWith(env) {
  const client = createClient({ env: { ...stack.env, ...env } });
  onTestFinished(client.close);
  return client;
}

/** The client and the worker have separate transports, so each is tried. */
async function expectServed(env) {
  const worker = await stack.startWorker(config, { env });
  const client = clientWith(env);
  const task = await client.start(submission);
  expect((await client.result(task)).output).toBe('Done.');
  await worker.shutdown();
}

const submission = { agent: 'clerk', goal: 'Answer.', token: await stack.token() };

const expectRefused = (env, message) =>
  Promise.all([
    expect(clientWith(env).start(submission)).rejects.toThrow(message),
    expect(stack.startWorker(config, { env })).rejects.toThrow(message),
  ]);

test('TLS, and only to a server that the given authority vouches for', async () => {
  const env = await behindProxy();
  await expectServed(env);
  await expectRefused(
    { ...env, TEMPORAL_TLS_SERVER_CA_CERT_PATH: stranger.certPath },
    /(certificate|signature).*its TLS settings\.$/i,
  );
});

test('mutual TLS', async () => {
  const env = await behindProxy({ ca: authority.cert, requestCert: true, rejectUnauthorized: true });
  const certified = { TEMPORAL_TLS_CLIENT_CERT_PATH: caller.certPath, TEMPORAL_TLS_CLIENT_KEY_PATH: caller.keyPath };
  await expectServed({ ...env, ...certified });
  await expectRefused(env, 'its TLS settings');
});

test('an API key goes with every call', async () => {
  const env = await behindProxy({ apiKey: 'the-right-key' });
  await expectServed({ ...env, TEMPORAL_API_KEY: 'the-right-key' });
  await expectRefused({ ...env, TEMPORAL_API_KEY: 'another-key' }, 'refused the credentials');
});

test('where a host keeps search attributes to itself, they are found, or named for its administrator', async () => {
  const env = { ...stack.env, ...(await behindProxy({ apiKey: 'key' })), TEMPORAL_API_KEY: 'key' };
  const prepare = (namespace) => {
    const link = createLink(loadSettings({ ...env, TEMPORAL_NAMESPACE: namespace }));
    return addSearchAttributes(link).finally(link.close);
  };
  expect(await prepare(env.TEMPORAL_NAMESPACE)).toEqual([]);

  const namespace = `${env.TEMPORAL_NAMESPACE}_bare`;
  await temporal.workflowService.registerNamespace({
    namespace,
    workflowExecutionRetentionPeriod: { seconds: 86_400 },
  });
  await expect(prepare(namespace)).rejects.toThrow(
    /add CountersignTenant as Keyword, .*CountersignAttention as KeywordList/,
  );
});

test('a wrong namespace or a missing certificate is named', async () => {
  await expectRefused({ TEMPORAL_NAMESPACE: 'elsewhere' }, 'Temporal has no namespace "elsewhere"');
  await expectRefused({ TEMPORAL_TLS_SERVER_CA_CERT_PATH: `${folder}/absent.pem` }, 'absent.pem');
});

test('closing a client ends a call that is being retried, and not the process', async () => {
  const [UNIMPLEMENTED, UNAVAILABLE] = [12, 14];
  const busy = createServer().on('stream', (stream, headers) => {
    const status = headers[':path'].endsWith('GetSystemInfo') ? UNIMPLEMENTED : UNAVAILABLE;
    stream.respond({ 'content-type': 'application/grpc', 'grpc-status': status }, { endStream: true });
    if (status === UNAVAILABLE) busy.emit('refused');
  });
  await once(busy.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void busy.close());
  const client = createClient({ env: { ...stack.env, TEMPORAL_ADDRESS: `127.0.0.1:${busy.address().port}` } });
  const failing = expect(client.start(submission)).rejects.toThrow('closed');
  await once(busy, 'refused');
  await client.close();
  await failing;
});
