import { temporalProvider } from '@temporalio/vercel-ai-sdk/workflow';
import { proxyActivities } from '@temporalio/workflow';
import { goalOf, INSTRUCTIONS, MAX_STEPS, PAY, type Payment, type Task, type Toolset, toolSpecs } from '../job.js';
import { generateText, stepCountIs, z } from './temporal-ai-libraries.js';
import type { Activities } from './temporal-ai-worker.js';

const { read } = proxyActivities<Activities>({ startToCloseTimeout: '1m' });
const { pay } = proxyActivities<Activities>({ startToCloseTimeout: '1m', heartbeatTimeout: '5s' });

export async function job(task: Task, toolset: Toolset): Promise<string> {
  const tools = toolSpecs(z, toolset).map(({ name, description, schema }) => {
    const execute = (args: object): Promise<unknown> => (name === PAY ? pay(task, args as Payment) : read(name, args));
    return [name, { description, inputSchema: schema, execute }];
  });
  const { text } = await generateText({
    model: temporalProvider.languageModel('scripted'),
    instructions: INSTRUCTIONS,
    prompt: goalOf(task),
    tools: Object.fromEntries(tools),
    stopWhen: stepCountIs(MAX_STEPS),
  });
  return text;
}
