import { Command } from 'commander';
import { COMMANDS } from '../../cli/commands.js';

const sentence = (text) => `${text.charAt(0).toUpperCase()}${text.slice(1)}.`;

function entriesOf(command, path) {
  const help = command.createHelp();
  const terms = [
    ...command.registeredArguments
      .filter(({ description }) => description)
      .map((argument) => [argument.name(), help.argumentDescription(argument)]),
    ...command.options
      .filter(({ hidden }) => !hidden)
      .map((option) => [option.flags, `${help.optionDescription(option)}${option.mandatory ? ' (required)' : ''}`]),
  ];
  const usage = command.usage().replace(/\[options\] ?|\[command\] ?/g, '');
  const own = [
    `### \`${`${path} ${usage}`.trim()}\``,
    sentence(command.description()),
    terms.map(([term, meaning]) => `- \`${term}\`: ${meaning.replace(/[*<]/g, '\\$&')}`).join('\n'),
  ];
  const below = command.commands.flatMap((each) => entriesOf(each, `${path} ${each.name()}`));
  return [...own.filter(Boolean), ...below];
}

/** Every command, as commander has it, in the order of `--help`. */
export async function cliReference() {
  const entries = [];
  for (const [name, summary, load] of COMMANDS) {
    const command = new Command(name).description(summary);
    (await load()).define(command);
    entries.push(...entriesOf(command, name));
  }
  return entries.join('\n\n');
}
