import { PostgresSaver } from '@langchain/langgraph-checkpoint-postgres';
import { ChatOpenAI } from '@langchain/openai';
import { createAgent, type ToolRuntime, tool } from 'langchain';
import { z } from 'zod';
import { serve } from '../child.js';
import { goalOf, INSTRUCTIONS, keyOf, MAX_STEPS, PAY, type Payment, read, type Task, toolSpecs } from '../job.js';
import { modelServer, pay, setup } from '../worker-setup.js';
import type { Library } from './drivers.js';

const payFor = (task: Task, payment: Payment, callId: string): Promise<unknown> =>
  pay(payment, keyOf(task, `${task.id}-${callId}`));

const tools = toolSpecs(z, setup.toolset).map(({ name, description, schema }) =>
  tool(
    async (args: object, { context, toolCallId }: ToolRuntime) =>
      JSON.stringify(name === PAY ? await payFor(context as Task, args as Payment, toolCallId) : read(name, args)),
    { name, description, schema },
  ),
);

const checkpointer = PostgresSaver.fromConnString(setup.databaseUrl);
await checkpointer.setup();
const agent = createAgent({
  model: new ChatOpenAI({ model: 'scripted', apiKey: modelServer.apiKey, configuration: modelServer }),
  systemPrompt: INSTRUCTIONS,
  tools,
  checkpointer,
});

async function invoke(task: Task, input: { messages: { role: 'user'; content: string }[] } | null): Promise<string> {
  const { messages } = await agent.invoke(input, {
    configurable: { thread_id: task.id },
    context: task,
    recursionLimit: 2 * MAX_STEPS,
    // The default runs a tool before the call to it is stored: faster, but a crash then loses the call's ID.
    durability: setup.careful ? 'sync' : 'async',
  });
  return messages.at(-1)?.text ?? '';
}

serve<Library>({
  run: (task) => invoke(task, { messages: [{ role: 'user', content: goalOf(task) }] }),
  resume: (task) => invoke(task, null),
});
