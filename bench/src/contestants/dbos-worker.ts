import { createOpenAI } from '@ai-sdk/openai';
import { DBOS } from '@dbos-inc/dbos-sdk';
import { generateText, stepCountIs, wrapLanguageModel } from 'ai';
import { z } from 'zod';
import { serve } from '../child.js';
import { goalOf, INSTRUCTIONS, keyOf, MAX_STEPS, PAY, type Payment, read, type Task, toolSpecs } from '../job.js';
import { modelServer, pay, setup } from '../worker-setup.js';
import type { Library } from './drivers.js';

const model = wrapLanguageModel({
  model: createOpenAI(modelServer).chat('scripted'),
  middleware: {
    // The echoed request would make what is stored grow with the square of the turns.
    wrapGenerate: ({ doGenerate }) =>
      DBOS.runStep(async () => ({ ...(await doGenerate()), request: undefined, response: undefined }), {
        name: 'model',
      }),
  },
});
const specs = toolSpecs(z, setup.toolset);

async function converse(task: Task): Promise<string> {
  const tools = specs.map(({ name, description, schema }) => {
    const act = async (args: object): Promise<unknown> =>
      name === PAY ? pay(args as Payment, keyOf(task, `${DBOS.workflowID}-${DBOS.stepID}`)) : read(name, args);
    const execute = (args: object): Promise<unknown> => DBOS.runStep(() => act(args), { name });
    return [name, { description, inputSchema: schema, execute }];
  });
  const { text } = await generateText({
    model,
    instructions: INSTRUCTIONS,
    prompt: goalOf(task),
    tools: Object.fromEntries(tools),
    stopWhen: stepCountIs(MAX_STEPS),
  });
  return text;
}

const agent = DBOS.registerWorkflow(converse, { name: 'agent' });
DBOS.setConfig({ name: 'bench', systemDatabaseUrl: setup.databaseUrl, logLevel: 'error' });
await DBOS.launch();

serve<Library>({
  run: (task) => DBOS.withNextWorkflowID(task.id, () => agent(task)),
  // Launching has resumed it already.
  resume: (task) => DBOS.retrieveWorkflow<string>(task.id).getResult() as Promise<string>,
});
