import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';

// From the bottom up. A folder imports only from lower rows.
const ROWS = [
  ['protocol'],
  ['workflows'],
  ['tool-registry', 'models', 'store', 'auth', 'reconcile'],
  ['config', 'audit'],
  ['engine', 'temporal'],
  ['activities', 'service'],
  ['workers', 'client', 'local'],
  ['server'],
  ['cli', 'testing'],
];
const rowOf = (folder) => ROWS.findIndex((row) => row.includes(folder));

function importsOf(folder) {
  const files = readdirSync(folder, { recursive: true }).filter(
    (name) => name.endsWith('.ts') && !name.includes('node_modules'),
  );
  return files.flatMap((name) => {
    const file = join(folder, name);
    const specifiers = [...readFileSync(file, 'utf8').matchAll(/(?:from |import\()'([^']+)'/g)].map(
      ([, specifier]) => specifier,
    );
    return specifiers.map((to) => ({
      file,
      to,
      folder: to.startsWith('.') ? join(dirname(file), to).split('/')[0] : undefined,
    }));
  });
}

test.each(ROWS.flat())('%s/ imports only from lower rows', (folder) => {
  const ours = importsOf(folder).filter((each) => each.folder);
  expect(ours).not.toEqual([]);
  expect(
    ours.filter((each) => each.folder !== folder && !(rowOf(each.folder) >= 0 && rowOf(each.folder) < rowOf(folder))),
  ).toEqual([]);
});

// Imports of types count too, since a reader must follow them as well.
test('no source file imports itself through others', () => {
  const imports = new Map<string, string[]>();
  for (const { file, to, folder } of ROWS.flat().flatMap(importsOf)) {
    if (folder) imports.set(file, [...(imports.get(file) ?? []), join(dirname(file), to).replace(/\.js$/, '.ts')]);
  }
  const circles: string[] = [];
  const visited = new Set<string>();
  const visit = (file: string, trail: string[]): void => {
    if (trail.includes(file)) circles.push([...trail.slice(trail.indexOf(file)), file].join(' → '));
    if (visited.has(file)) return;
    visited.add(file);
    for (const next of imports.get(file) ?? []) visit(next, [...trail, file]);
  };
  for (const file of imports.keys()) visit(file, []);
  expect(circles).toEqual([]);
});

test('what runs in the workflow sandbox does no I/O', () => {
  const packages = [...importsOf('protocol'), ...importsOf('workflows')].filter(({ folder }) => !folder);
  expect(
    packages.filter(
      ({ to }) =>
        !/^(@temporalio\/(workflow|common)|@noble\/hashes\/.*|canonicalize|countries-list\/currencies|ms|zod)$/.test(
          to,
        ),
    ),
  ).toEqual([]);
});

test('a front reaches the stores only through the service', () => {
  const inner = ['store', 'engine', 'temporal', 'activities', 'workflows'];
  expect(['cli', 'server', 'client'].flatMap(importsOf).filter(({ folder }) => inner.includes(folder))).toEqual([]);
});

test('the inbox bundles only its own code, the protocol and Preact', () => {
  const sources = readdirSync('inbox', { recursive: true }).filter((name) => /\.tsx?$/.test(name));
  const imported = sources.flatMap((name) =>
    [...readFileSync(join('inbox', name), 'utf8').matchAll(/^import (?!type )[^']*'([^']+)'/gm)].map(
      ([, to]) => (to.startsWith('.') ? join('inbox', dirname(name), to) : to).split('/')[0],
    ),
  );
  expect(new Set(imported)).toEqual(new Set(['inbox', 'protocol', 'preact']));
});

test('the engine knows nothing of Temporal', () => {
  expect(importsOf('engine').filter(({ to }) => to.startsWith('@temporalio'))).toEqual([]);
});

test('the examples use the product as a user would', () => {
  expect(importsOf('examples').filter(({ folder }) => folder && folder !== 'examples')).toEqual([]);
});

test('one file has every statement that writes the ledger', () => {
  const sources = ROWS.flat().flatMap((folder) => [...new Set(importsOf(folder).map(({ file }) => file))]);
  const writing = sources.filter((file) =>
    /(insert into|update|delete from)\s+effects\b/.test(readFileSync(file, 'utf8')),
  );
  expect(writing).toEqual(['store/ledger.ts']);
});
