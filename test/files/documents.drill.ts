// A file's whole way, through the door, Temporal and the CLI.
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createClient, defineAgent } from 'countersign';
import { scriptedModel } from 'countersign/testing';
import { expect, test } from 'vitest';
import { fetchFile } from '../../client/calls.js';
import { limits } from '../../protocol/limits.js';
import { ann, ask, openOffice } from '../door/office.js';
import { cli, folderWith } from '../support/cli.js';
import { pdf, png } from './samples.js';

const model = scriptedModel(
  ({ step, input, files }) => input?.steps[step - 1] ?? files.map(({ name, data }) => `${name} ${data.length}`).join(),
);
const { stack, url, client, desk, temporal, requestOf } = await openOffice(() => ({
  agents: [defineAgent({ name: 'reader', instructions: '', model })],
}));
const token = await stack.token();
const door = { COUNTERSIGN_URL: url, COUNTERSIGN_TOKEN: token };

test('a file of the largest size reaches the model, and nothing of it reaches Temporal', async () => {
  const file = pdf('Confidential.pdf', { padding: limits.fileBytes - pdf().data.length });
  const remote = createClient({ env: door });
  const { taskId, output } = await remote.result(
    await remote.start({ agent: 'reader', goal: 'Read.', files: [file], token }),
  );
  await remote.close();
  expect(output).toBe(`Confidential.pdf ${limits.fileBytes}`);
  const { events } = await temporal.workflow.getHandle(taskId).fetchHistory();
  const history = Buffer.concat(events.map((event) => event.constructor.encode(event).finish()));
  expect([history.length < 20_000, history.includes('Confidential')]).toEqual([true, false]);
});

test('the door names what it refuses, and hands a file back so that no browser runs it', async () => {
  const send = (name, type, body) =>
    ask(url, token, `/v1/files?name=${name}`, { body, headers: { 'content-type': type } });
  const refusals = [
    [413, 'large.pdf', 'application/pdf', Buffer.alloc(limits.fileBytes + 1)],
    [400, 'page.html', 'text/html', '<p>'],
    [400, 'fake.pdf', 'application/pdf', '<p>'],
  ];
  for (const [status, name, ...rest] of refusals)
    expect(await send(name, ...rest)).toMatchObject({ status, body: { detail: expect.stringContaining(name) } });

  const page = '<html xmlns="http://www.w3.org/1999/xhtml"><script>alert(1)</script></html>';
  const { body: file } = await send('invoice.xml', 'application/xml', page);
  const response = await fetch(`${url}/v1/files/${file.sha256}`, { headers: { authorization: `Bearer ${token}` } });
  expect(await response.text()).toBe(page);
  expect(Object.fromEntries(response.headers)).toMatchObject({
    'content-type': 'text/plain',
    'content-disposition': 'attachment',
    'content-security-policy': expect.stringMatching(/^sandbox;/),
    'x-content-type-options': 'nosniff',
  });
  const lying = { call: async () => ({ data: Buffer.from('Other bytes') }) };
  await expect(fetchFile(lying, 'acme/1', file)).rejects.toThrow('Do not sign');
});

test('the caller, the approver and the auditor have the same bytes', async () => {
  const [invoice, scan] = [pdf(), png('../../run.sh')];
  const cwd = folderWith({ 'Rechnung März.pdf': invoice.data });
  const input = JSON.stringify({ steps: [desk.invoice().pay] });
  const { json: task } = await cli(
    ['run', 'reader', 'Pay.', '--input', input, '--attach', 'Rechnung März.pdf', '--json'],
    { cwd, env: door },
  );
  const other = await client.start({
    agent: 'reader',
    goal: 'Pay.',
    input: { steps: [desk.invoice().pay] },
    files: [scan],
    token,
  });
  const requests = [await requestOf(task), await requestOf(other)];
  expect(Buffer.from(await client.file(requests[1], requests[1].files[0]))).toEqual(scan.data);

  const env = { ...door, COUNTERSIGN_TOKEN: await stack.token({ subject: 'ann' }) };
  for (const { id, files } of requests)
    expect((await cli(['show', id, '--save', 'saved'], { cwd, env })).stdout).toContain(files[0].name);
  const saved = readdirSync(join(cwd, 'saved')).sort();
  expect(saved.join()).toMatch(/^Rechnung-M-rz-\w{12}\.pdf,run-\w{12}\.png$/);
  expect(saved.map((name) => readFileSync(join(cwd, 'saved', name)))).toEqual([invoice.data, scan.data]);

  await client.decide({ request: requests[0], verdict: 'approve', key: ann.key });
  await client.result(task);
  const run = (...args) => cli(args, { cwd, env: stack.env });
  await run('prune', '--older-than', '1ms');
  await run('audit', 'export', task.taskId, '--files', '--out', 'task.json');
  expect((await run('audit', 'verify', 'task.json', '--json')).json).toMatchObject({
    files: requests[0].files,
    filesChecked: true,
  });
  writeFileSync(join(cwd, 'files', saved[0]), pdf().data);
  expect((await run('audit', 'verify', 'task.json')).stderr).toContain('was changed');

  await run('audit', 'export', '--since', '2020-01-01', '--files', '--out', 'period');
  expect((await run('audit', 'verify', 'period')).code).toBe(0);
  rmSync(join(cwd, 'period', 'files', saved[1]));
  expect((await run('audit', 'verify', 'period')).stderr).toContain('is missing');
});
