import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { findTemporalCli } from '../../local/services.js';
import { tempFolders } from './helpers.js';

const folders = tempFolders();
let bin: string;
let cache: string;

beforeEach(() => {
  [bin, cache] = [folders.make(), folders.make()];
  vi.stubEnv('PATH', bin);
  vi.stubEnv('XDG_CACHE_HOME', cache);
});
afterEach(() => {
  vi.unstubAllEnvs();
  folders.removeAll();
});

/** Stands in for the installer, so that these tests need no network. */
function writeConda(lastLine = '') {
  const script = `#!/bin/sh
    while [ "$1" != --prefix ]; do shift; done
    /bin/mkdir -p "$2/bin" && echo "$3" > "$2/bin/temporal"
    ${lastLine}`;
  writeFileSync(join(bin, 'micromamba'), script, { mode: 0o755 });
}

test('prefers the CLI on PATH', async () => {
  writeConda();
  writeFileSync(join(bin, 'temporal'), '');
  expect(await findTemporalCli()).toBe(join(bin, 'temporal'));
});

test('keeps one installation when several are made at once, and uses it from then on', async () => {
  writeConda();
  const paths = await Promise.all([findTemporalCli(), findTemporalCli(), findTemporalCli()]);
  expect(new Set(paths).size).toBe(1);
  expect(readFileSync(paths[0], 'utf8')).toBe('temporalio-cli=1.7.0\n');
  expect(readdirSync(join(cache, 'countersign'))).toHaveLength(2);

  writeConda('exit 1');
  expect(await findTemporalCli()).toBe(paths[0]);
});

test('says why an installation failed and what to run, and keeps none of it', async () => {
  writeConda('echo "No space left on device" >&2; exit 1');
  await expect(findTemporalCli()).rejects.toThrow(/with micromamba: No space left on device\. Run `brew install/);
  expect(readdirSync(join(cache, 'countersign'))).toEqual([]);
});
