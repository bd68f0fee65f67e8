// Follows docs/tutorial.md: its files, commands and outputs are read from the page.
import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { createDatabase } from '../../store/schema.js';
import { openPhone } from '../inbox/browser.js';
import { CLI, cli, folderWith, startCli } from '../support/cli.js';
import { eventually, sharedStack } from '../support/stack.js';

const page = readFileSync('docs/tutorial.md', 'utf8');
const files = [...page.matchAll(/^```ts\n(\/\/ (\S+)\n.*?)^```/gms)].map(([, code, name]) => [name, code]);
const [install, serve, ...steps] = [...page.matchAll(/^```sh\n([^`]*)```(?:\n\n```text\n([^`]*)```)?/gm)].map(
  ([, commands, shown]) => ({ commands, shown }),
);
const [{ stack }, phone] = await Promise.all([sharedStack(), openPhone()]);

/** Presses the buttons that the page names in bold. */
async function signInInbox(url) {
  const [section] = /Sign in the inbox\n.*?^## /ms.exec(page);
  const [signIn, ...buttons] = [...section.matchAll(/\*\*(.+?)\*\*/g)].map(([, name]) => name);
  await phone.page.goto(url);
  await phone.press(signIn);
  await phone.page.getByRole('link', { name: /2,400\.00/ }).click();
  await phone.see(/outside the mandate dev\/paper/);
  for (const name of buttons) await phone.press(name);
}

/** Lines may be left out of what the page shows, and `…` stands for any part of one. */
function patternOf(shown) {
  const escaped = shown.trim().replace(/[.*+?^${}()|[\]\\]/g, '\\$&');
  return new RegExp(escaped.replace(/ +/g, ' +').replaceAll('…', '.*').replace(/\n+/g, '[^]*'));
}

test('the tutorial pays three invoices once each: signed in the CLI, under a mandate, and signed in the inbox', async () => {
  // The built CLI stands in for the install, and gives a config its own copy of the library.
  expect([install.commands, serve.commands]).toEqual([expect.stringContaining('npm install'), 'npx countersign dev\n']);
  const cwd = folderWith({ 'package.json': '{"type":"commonjs"}', ...Object.fromEntries(files) });
  const { TEMPORAL_ADDRESS, TEMPORAL_NAMESPACE } = stack.env;
  const DATABASE_URL = await createDatabase(stack.databaseUrl, `${TEMPORAL_NAMESPACE}_tutorial`);
  const dev = startCli(['dev'], { cwd, env: { TEMPORAL_ADDRESS, TEMPORAL_NAMESPACE, DATABASE_URL } });
  await eventually(() => dev.stdout.includes('Ready.') || dev.child.exitCode);
  expect(dev.stdout, dev.stderr).toMatch(patternOf(serve.shown));

  for (const { commands, shown } of steps) {
    // The reader answers the question of `approve` at a terminal.
    const script = `set -e; npx() { shift; "${process.execPath}" "${CLI}" "$@"; }\n${commands.replace(/ approve .*/, '$& --yes')}`;
    const follow = async () => {
      const { stdout } = await promisify(execFile)('/bin/sh', ['-c', script], { cwd, env: {} });
      expect(stdout, commands).toMatch(patternOf(shown));
      return true;
    };
    // A reader is slower than the worker, so the test looks again where a step only looks.
    await (/^npx countersign (status|effects|reconcile)/.test(commands) ? eventually(follow) : follow());
    // A reader also gives the worker time to open a request.
    const [, asking] = /^(dev\/(?:paper|large)) {2}…/.exec(shown) ?? [];
    if (asking) await eventually(async () => (await cli(['show', `${asking}#1`], { cwd })).code === 0);
    if (asking === 'dev/large') await signInInbox(/^Inbox +(\S+)/m.exec(dev.stdout)[1]);
  }
  expect(readFileSync(join(cwd, 'statement.csv'), 'utf8').match(/-\d+\.00/g)).toEqual([
    '-1250.00',
    '-300.00',
    '-2400.00',
  ]);
  dev.child.kill('SIGINT');
  expect((await dev.ended).code).toBe(0);
});
