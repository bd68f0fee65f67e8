import { spawnSync } from 'node:child_process';
import { copyFileSync, existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';

const pages = [
  ...readdirSync('.'),
  'bench/README.md',
  ...readdirSync('docs').map((name) => `docs/${name}`),
  ...readdirSync('examples').map((name) => `examples/${name}/README.md`),
].filter((name) => name.endsWith('.md') && existsSync(name));

const README_SYSTEMS = `
  type Payable = { vendorId: string; number: string; total: string; currency: string };
  export declare const erp: { payable(tenant: string, id: string): Promise<Payable> };
  export declare const bank: { pay(payable: Payable, key: string): Promise<{ id: string }> };`;

test("the docs' samples and the inferred types compile against the built package", () => {
  // Inside the package, so that `countersign` resolves to its published types.
  const folder = mkdtempSync('dist/samples-');
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const page of pages) {
    for (const [index, [, code]] of [...readFileSync(page, 'utf8').matchAll(/^```ts\n(.*?)^```/gms)].entries()) {
      // A sample that opens with a file's name may be imported by another.
      const name = /^\/\/ (\S+\.ts)\n/.exec(code)?.[1] ?? `${page.replace(/\W/g, '-')}-${index + 1}.ts`;
      writeFileSync(join(folder, name), code);
    }
  }
  expect(readdirSync(folder).length).toBeGreaterThan(5);
  copyFileSync('test/project/types.ts', join(folder, 'types.ts'));
  writeFileSync(join(folder, 'systems.ts'), README_SYSTEMS);
  const compilerOptions = {
    strict: true,
    module: 'nodenext',
    target: 'es2023',
    types: ['node'],
    skipLibCheck: true,
    noEmit: true,
  };
  writeFileSync(join(folder, 'tsconfig.json'), JSON.stringify({ compilerOptions }));
  expect(spawnSync('node_modules/.bin/tsc', ['-p', folder], { encoding: 'utf8' })).toMatchObject({
    stdout: '',
    status: 0,
  });
});

const anchorsIn = (page) =>
  [...readFileSync(page, 'utf8').matchAll(/^#+ (.+)/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

test("the docs' links lead to files and headings", () => {
  const broken = pages.flatMap((page) =>
    [...readFileSync(page, 'utf8').matchAll(/\]\((?!\w+:)([^)#]*)#?([^)]*)/g)].flatMap(([link, file, anchor]) => {
      const path = file ? join(dirname(page), file) : page;
      return existsSync(path) && (!anchor || anchorsIn(path).includes(anchor)) ? [] : `${page}: ${link}`;
    }),
  );
  expect(broken).toEqual([]);
});
