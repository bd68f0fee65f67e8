#!/usr/bin/env node
import { messageOf } from '../protocol/errors.js';
import { exit } from './output.js';
import { report, runProgram } from './program.js';

const args = process.argv.slice(2);
// A config or a tool may leave a promise unhandled. Only the place in the stack says whose it was.
process.on('uncaughtException', (error) => {
  const place = /\n\s+(at .*)/.exec(error?.stack ?? '')?.[1] ?? 'in the config or a tool';
  report(new Error(`Nothing caught "${messageOf(error)}" ${place}. Catch it there.`), args);
  void exit();
});
await runProgram(args);
await exit();
