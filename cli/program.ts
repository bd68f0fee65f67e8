// The command line as a function of its arguments. `main.ts` gives it a process.
import { createRequire } from 'node:module';
import { Command, CommanderError } from 'commander';
import { CountersignError, messageOf } from '../protocol/errors.js';
import { COMMANDS } from './commands.js';
import { openOutput, print, printError } from './output.js';

const { version, description } = createRequire(import.meta.url)('countersign/package.json');

async function buildProgram(args: string[]): Promise<Command> {
  const program = new Command('countersign')
    .description(description)
    .version(version)
    .option('--json', 'print one JSON value on stdout and nothing else')
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({
      writeOut: (text) => print(text.trim() === version ? { version } : { help: text }, text.trimEnd().split('\n')),
      outputError: () => {},
    })
    .exitOverride();
  const chosen = args.find((arg) => !arg.startsWith('-') && arg !== 'help');
  for (const [name, summary, load] of COMMANDS) {
    const command = program.command(name).description(summary);
    if (name === chosen) (await load()).define(command);
  }
  return program;
}

export function report(error: unknown, args: string[]): void {
  if (!(error instanceof CommanderError)) {
    printError(error instanceof CountersignError ? error.code : 'internal', messageOf(error));
    process.exitCode = 1;
  } else if (error.exitCode !== 0) {
    const problem = error.code === 'commander.help' ? 'Name a command' : messageOf(error).replace(/^error: |\.$/g, '');
    const [name] = COMMANDS.find(([known]) => args.includes(known)) ?? [];
    printError('usage', `${problem}. See \`countersign ${name ? `${name} ` : ''}--help\`.`);
    process.exitCode = 2;
  }
}

/** Runs one command to its end, and leaves how it went in `process.exitCode`. */
export async function runProgram(args: string[]): Promise<void> {
  openOutput(args.find((arg) => arg === '--json' || arg === '--') === '--json');
  try {
    await (await buildProgram(args)).parseAsync(args, { from: 'user' });
  } catch (error) {
    report(error, args);
  }
}
