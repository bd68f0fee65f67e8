import { execFile } from 'node:child_process';

/** Gives the output, with the moves behind any finding. The simulator takes over the clock, so it has its own process. */
export function runSimulator({ databaseUrl }, ...args) {
  const command = ['run', '--silent', 'simulate', '--', '--database', databaseUrl, ...args];
  return new Promise((done) => execFile('npm', command, (_, stdout, stderr) => done(stdout + stderr)));
}
