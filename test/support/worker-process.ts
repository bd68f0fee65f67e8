import { fork } from 'node:child_process';
import { once } from 'node:events';
import { SHORT_LIVED } from './cli.js';

const MAIN = new URL('worker-process-main.mjs', import.meta.url);
const alive = new Set();
// A paused process cannot notice that its parent has gone.
process.on('exit', () => {
  for (const child of alive) child.kill('SIGKILL');
});

/**
 * Runs a worker of the built package in a process of its own, and resolves once it polls.
 * `config` is the URL of a JavaScript module whose default export makes a config from `options`, which must be JSON.
 */
export async function startWorkerProcess(stack, { config, options, queues, env, main = MAIN }) {
  const argument = JSON.stringify({ config, options, queues, identity: stack.identity });
  const child = fork(main, [argument], {
    env: { ...stack.env, ...env },
    execArgv: SHORT_LIVED,
    stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
  });
  alive.add(child);
  let log = '';
  child.stderr.setEncoding('utf8').on('data', (text) => {
    log = (log + text).slice(-100_000);
  });
  const exited = once(child, 'close').then(([code, signal]) => {
    alive.delete(child);
    return code ?? signal;
  });
  const started = await Promise.race([once(child, 'message').then(() => true), exited.then(() => false)]);
  if (!started) throw new Error(`The worker ended while starting:\n${log}`);

  const end = (signal) => {
    child.kill(signal);
    return exited;
  };
  return {
    /** The worker's exit code, or the signal that ended it. */
    exited,
    log: () => log,
    kill: () => end('SIGKILL'),
    terminate: () => end('SIGTERM'),
    pause: () => child.kill('SIGSTOP'),
    resume: () => child.kill('SIGCONT'),
  };
}
