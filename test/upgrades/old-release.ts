// An older release, built from the repository's history against today's node_modules.
import { execFile, fork, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, existsSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { SHORT_LIVED } from '../support/cli.js';

const run = promisify(execFile);

/** In the release's folder, their imports of `countersign` resolve to that release. */
const PROGRAMS = [
  'test/support/bank-tools.mjs',
  'test/support/worker-process-main.mjs',
  'test/upgrades/config.mjs',
  'test/upgrades/old-client.mjs',
];

const folderOf = (commit) => resolve('node_modules/.cache/countersign-releases', commit);

/** False in a shallow clone, or in a copy without git. */
export const hasCommit = (commit) => spawnSync('git', ['cat-file', '-e', `${commit}^{commit}`]).status === 0;

export async function buildRelease(commit) {
  const cwd = folderOf(commit);
  if (!existsSync(join(cwd, 'built'))) {
    rmSync(cwd, { recursive: true, force: true });
    mkdirSync(cwd, { recursive: true });
    await run('git', ['archive', '--output', join(cwd, 'source.tar'), commit]);
    await run('tar', ['-xf', 'source.tar'], { cwd });
    // Unchecked, because its types name packages that the drill never loads and that are no longer installed.
    await run(resolve('node_modules/.bin/tsc'), ['-p', 'tsconfig.build.json', '--noCheck', '--declaration', 'false'], {
      cwd,
    });
    await run(process.execPath, ['dist/workers/build-bundle.js'], { cwd });
    writeFileSync(join(cwd, 'built'), '');
  }
  for (const program of PROGRAMS) cpSync(program, join(cwd, program));

  return {
    /** For `startWorkerProcess`. */
    worker: {
      main: join(cwd, 'test/support/worker-process-main.mjs'),
      config: pathToFileURL(join(cwd, 'test/upgrades/config.mjs')).href,
    },
    cli: async (args, env) =>
      (await run(process.execPath, [...SHORT_LIVED, 'dist/cli/main.js', ...args], { cwd, env })).stdout,
    /** The old release's client, in a process that can be ended while calls still wait for a worker. */
    async client(env) {
      const child = fork(join(cwd, 'test/upgrades/old-client.mjs'), { env, execArgv: SHORT_LIVED });
      await once(child, 'message');
      const waiting = [];
      child.on('message', ({ id, ...answer }: { id: number }) => waiting[id](answer));
      return {
        async call(method, argument) {
          const { value, error } = await new Promise<Record<string, never>>((answer) =>
            child.send({ id: waiting.push(answer) - 1, method, argument }),
          );
          return error ? Promise.reject(new Error(error)) : value;
        },
        stop: () => child.kill('SIGKILL'),
      };
    },
  };
}
