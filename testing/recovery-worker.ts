// The worker process of `checkRecovery`. It serves one of a user's tools, and can lose its first answer on purpose.
import { defineAgent } from '../config/define.js';
import { loadConfig } from '../config/load.js';
import type { ToolDefinition } from '../tool-registry/tool.js';
import { createWorker } from '../workers/create.js';
import type { Trial } from './check-recovery.js';
import { scriptedModel } from './scripted-model.js';

const trial: Trial = await new Promise((resolve) => process.once('message', resolve));
process.once('disconnect', () => process.kill(process.pid, 'SIGKILL'));

async function serve({ configFile, toolName, identity, operator, fault }: Trial): Promise<void> {
  const tool = (await loadConfig(configFile)).tools?.find(({ name }) => name === toolName);
  if (!tool || tool.effect === 'read') throw new Error(`${configFile} has no mutating tool named ${toolName}.`);

  let armed = fault !== undefined;
  const run: ToolDefinition['run'] = async (args, ctx) => {
    const answer = await tool.run(args, ctx);
    if (!armed) return answer;
    armed = false;
    if (fault === 'crash') process.kill(process.pid, 'SIGKILL');
    throw new DOMException('The answer was lost on its way back.', 'TimeoutError');
  };
  // The tool's approval and scopes are not what is being checked.
  const unguarded = { ...tool, name: 'checked', effect: 'write', approval: 'none', queue: undefined, run } as const;
  const model = scriptedModel(({ goal, results: [result] }) =>
    result ? JSON.stringify(result) : { tool: 'checked', args: goal },
  );
  const agents = [defineAgent({ name: 'checker', instructions: '', model })];
  const worker = await createWorker({
    config: { tools: [{ ...unguarded, scopes: [] }], agents, identity, approvers: [operator] },
  });
  process.send?.({ ready: true });
  await worker.run();
}

await serve(trial).catch((error: Error) => process.send?.({ error: error.message }));
