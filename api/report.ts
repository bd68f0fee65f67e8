// Holds the built package against the reports in this folder. With `--update`, it writes them instead.
import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import { CompilerState, Extractor, ExtractorConfig, ExtractorLogLevel } from '@microsoft/api-extractor';
import { Command } from 'commander';
import { COMMANDS } from '../cli/commands.js';
import { openApiDocument } from '../server/openapi.js';

/** API Extractor prints a type that comes from a zod shape as its formula, which hides a change of its fields. */
function fieldsReport({ program }: CompilerState, entry: string): string {
  // The compiler that made the program is API Extractor's own.
  const ts = createRequire(import.meta.resolve('@microsoft/api-extractor'))('typescript');
  const checker = (program as ReturnType<typeof ts.createProgram>).getTypeChecker();
  const exportsOf = (module: unknown) =>
    checker
      .getExportsOfModule(module)
      .map((each: { flags: number }) => (each.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(each) : each));
  const source = (program as ReturnType<typeof ts.createProgram>).getSourceFile(entry);
  const exported = new Set(exportsOf(checker.getSymbolAtLocation(source)).flatMap(exportsOf));
  const blocks: string[] = [];
  for (const symbol of exported as Set<ReturnType<typeof checker.getAliasedSymbol>>) {
    if (!symbol.declarations[0].getText().includes('typeof shapes.')) continue;
    const fields: string[] = [];
    for (const field of checker.getPropertiesOfType(checker.getDeclaredTypeOfSymbol(symbol))) {
      const type = checker.typeToString(checker.getTypeOfSymbol(field), undefined, ts.TypeFormatFlags.NoTruncation);
      fields.push(`    ${field.name}${field.flags & ts.SymbolFlags.Optional ? '?' : ''}: ${type};`);
    }
    blocks.push([`interface ${symbol.name} {`, ...fields.sort(), '}'].join('\n'));
  }
  return `\n## Fields of the types that come from shapes\n\n\`\`\`ts\n${blocks.sort().join('\n\n')}\n\`\`\`\n`;
}

function typesReport(): string {
  const [reportTempFolder, entry] = [resolve('node_modules/.cache/api'), resolve('api/entries.d.ts')];
  const compilerOptions = { module: 'nodenext', lib: ['es2024'], types: ['node'], strict: true, skipLibCheck: true };
  const config = ExtractorConfig.prepare({
    configObjectFullPath: undefined,
    packageJsonFullPath: resolve('package.json'),
    configObject: {
      projectFolder: resolve('.'),
      mainEntryPointFilePath: entry,
      compiler: { skipLibCheck: true, overrideTsconfig: { compilerOptions, files: [entry] } },
      newlineKind: 'lf',
      apiReport: { enabled: true, reportFileName: 'types', reportFolder: reportTempFolder, reportTempFolder },
      messages: {
        compilerMessageReporting: { default: { logLevel: ExtractorLogLevel.Error } },
        extractorMessageReporting: { 'ae-forgotten-export': { logLevel: ExtractorLogLevel.Error } },
      },
    },
  });
  const compilerState = CompilerState.create(config);
  const { succeeded } = Extractor.invoke(config, {
    compilerState,
    localBuild: true,
    messageCallback(message) {
      // The shapes are not public, and `fieldsReport` spells out the types that are made from them.
      if (message.text.startsWith('The symbol "shapes" ')) message.logLevel = ExtractorLogLevel.None;
      message.handled = message.logLevel !== ExtractorLogLevel.Error;
    },
  });
  if (!succeeded) process.exitCode = 1;
  const report = readFileSync(`${reportTempFolder}/types.api.md`, 'utf8');
  for (const [, name] of report.matchAll(/\(undocumented\)\n\s*(?:function |class )?(\w+)(?:\??[(<]| extends)/g)) {
    console.error(`Error: "${name}" is public, and has no doc comment.`);
    process.exitCode = 1;
  }
  return report + fieldsReport(compilerState, entry);
}

/** What a script can depend on. The wording of the help is free to change. */
function linesOf(command: Command, parents: string[]): string[] {
  const path = [...parents, command.name()];
  const describe = (usage: string, { argChoices, defaultValue, defaultValueDescription }: Input): string =>
    [
      `  ${usage}`,
      argChoices && `one of ${argChoices.join('|')}`,
      defaultValue !== undefined && `default ${defaultValueDescription ?? JSON.stringify(defaultValue)}`,
    ]
      .filter(Boolean)
      .join(', ');
  return [
    [...path, ...command.aliases().map((alias) => `(or ${alias})`)].join(' '),
    ...command.registeredArguments.map((argument) => {
      const name = `${argument.name()}${argument.variadic ? '...' : ''}`;
      return describe(argument.required ? `<${name}>` : `[${name}]`, argument);
    }),
    ...command.options.map((option) =>
      describe(
        [
          option.flags,
          ...(option.mandatory ? ['required'] : []),
          ...(option.envVar ? [`or $${option.envVar}`] : []),
        ].join(', '),
        option,
      ),
    ),
    ...command.commands.flatMap((child) => linesOf(child, path)),
  ];
}
type Input = { argChoices?: string[]; defaultValue?: unknown; defaultValueDescription?: string };

async function cliReport(): Promise<string> {
  const program = new Command('countersign');
  // The options that every command takes are declared by the program itself.
  const help = execFileSync(process.execPath, ['dist/cli/main.js', '--help'], { encoding: 'utf8' });
  for (const [flags] of help.matchAll(/(?<=^ {2})-.*?(?= {2})/gm)) program.option(flags);
  for (const [name, , load] of COMMANDS) (await load()).define(program.command(name));
  return `${linesOf(program, []).join('\n')}\n`;
}

const reports = {
  'api/types.api.md': typesReport(),
  'api/cli.txt': await cliReport(),
  'api/openapi.json': `${JSON.stringify(openApiDocument(), null, 2)}\n`,
};
for (const [file, report] of Object.entries(reports)) {
  if (process.argv.includes('--update')) writeFileSync(file, report);
  else if (readFileSync(file, 'utf8') !== report) {
    console.error(
      `Error: the package differs from ${file}. Run \`npm run api:update\` and read the diff: whatever is removed or narrowed needs its step in CHANGELOG.md.`,
    );
    process.exitCode = 1;
  }
}
