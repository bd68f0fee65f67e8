import { execFile } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';

const run = promisify(execFile);

// A loader's hook sees every ES module, and `require.cache` has the rest, with native addons.
const HOOK = `
  import { writeSync } from 'node:fs';
  export const load = (url, context, next) => (writeSync(1, url + '\\n'), next(url, context));`;

/** The files that a new process loads to run this code. */
async function loadedBy(code) {
  const script = `
    import { createRequire, register } from 'node:module';
    register(${JSON.stringify(`data:text/javascript,${encodeURIComponent(HOOK)}`)});
    ${code};
    console.log(Object.keys(createRequire(import.meta.url).cache).join('\\n'));`;
  const { stdout } = await run(process.execPath, ['--input-type=module', '--eval', script], { maxBuffer: 1e7 });
  return stdout;
}

const HEAVY = [/@temporalio\/worker\//, /\.node$/m];
const heavyIn = (files) => HEAVY.filter((pattern) => pattern.test(files));

test('countersign/client loads no worker, bundler or native code, even once it talks to Temporal', async () => {
  const later = ['service/calendars.ts', ...readdirSync('temporal').map((name) => `temporal/${name}`)].map(
    (file) => `./dist/${file.replace(/ts$/, 'js')}`,
  );
  const files = await loadedBy(
    ['countersign/client', ...later].map((specifier) => `await import('${specifier}')`).join(';'),
  );
  expect(files).toContain('@temporalio/client/');
  expect(heavyIn(files)).toEqual([]);
  expect(files).not.toMatch(/dist\/workers\/|\/webpack\/|@ai-sdk|@modelcontextprotocol/);
});

test('a worker loads its native code, and no MCP for a config that has none', async () => {
  const files = await loadedBy(`
    await import('countersign');
    await import('./dist/workers/assemble.js')`);
  expect(heavyIn(files)).toEqual(HEAVY);
  expect(files).not.toContain('@modelcontextprotocol');
});

test('the tarball holds every file that the README links to', () => {
  const { files } = JSON.parse(readFileSync('package.json', 'utf8'));
  const links = [...readFileSync('README.md', 'utf8').matchAll(/\]\((?!\w+:)([^)#]+)/g)].map(([, file]) => file);
  expect(links.length).toBeGreaterThan(5);
  expect(links.filter((link) => !files.includes(link) && !files.includes(link.split('/')[0]))).toEqual([]);
});
