import { execFile } from 'node:child_process';

/** Its output, with the moves behind any finding. It gets a process of its own, because it takes over the clock. */
export function runSimulator({ databaseUrl }, ...args) {
  const command = ['run', '--silent', 'simulate', '--', '--database', databaseUrl, ...args];
  return new Promise((done) => execFile('npm', command, (_, stdout, stderr) => done(stdout + stderr)));
}
