import { outcome } from 'countersign';
import { expect, test } from 'vitest';
import { examineConfig } from '../../cli/doctor/config.js';
import { deliverEvents } from '../../workers/notifier.js';
import { folderWith } from '../support/cli.js';
import { openWorkbench, payTool } from './workbench.js';

const { deploy, freeze, unfreeze } = await openWorkbench();

test('with no notify hook, the events that need a person are logged, and the good news is not', async () => {
  const { services, startApproved, complete } = await deploy({
    tools: [payTool([], { run: () => outcome.failed('Declined for Nordwind.') })],
  });
  const call = await startApproved({ id: 'INV-1' });
  await complete(call);
  const { id: freezeId } = await freeze();
  await unfreeze();

  const warnings = [];
  await deliverEvents({ ...services, log: { warn: (fields) => warnings.push(fields) } }, new AbortController().signal);
  expect(warnings).toMatchObject([
    { event: 'request.opened', requestId: `${call.taskId}#1` },
    { event: 'effect.not_done', taskId: call.taskId, key: call.key, status: 'failed' },
    { event: 'freeze.set', freezeId },
  ]);
  expect(JSON.stringify(warnings)).not.toContain('Nordwind');
});

test.each([
  ['', 'warning'],
  ['notify() {}', 'ok'],
])('doctor says whether anybody is told, given { %s }', async (hook, status) => {
  const tool =
    "{ name: 'now', description: 'Now.', effect: 'read', direct: true, input: { type: 'object' }, run() {} }";
  const folder = folderWith({ 'config.mjs': `export default { tools: [${tool}], ${hook} };` });
  const { findings } = await examineConfig(`${folder}/config.mjs`);
  expect(findings).toContainEqual(expect.objectContaining({ check: 'notify', status }));
});
