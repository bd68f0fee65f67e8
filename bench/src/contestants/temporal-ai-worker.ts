import { createOpenAI } from '@ai-sdk/openai';
import { Context } from '@temporalio/activity';
import { AiSdkPlugin } from '@temporalio/vercel-ai-sdk';
import { NativeConnection, Worker } from '@temporalio/worker';
import { serve } from '../child.js';
import { keyOf, type Payment, read, type Task } from '../job.js';
import { modelServer, pay, setup } from '../worker-setup.js';
import { workerOptions } from './temporal-options.js';

const activities = {
  read: async (tool: string, args: object): Promise<object> => read(tool, args),
  async pay(task: Task, payment: Payment): Promise<unknown> {
    const context = Context.current();
    const { workflowExecution, activityId } = context.info;
    const heartbeat = setInterval(() => context.heartbeat(), 1000);
    try {
      return await pay(payment, keyOf(task, `${workflowExecution?.runId}-${activityId}`));
    } finally {
      clearInterval(heartbeat);
    }
  },
};
export type Activities = typeof activities;

const openai = createOpenAI(modelServer);
const modelProvider = { ...openai, languageModel: openai.chat };
const worker = await Worker.create({
  ...workerOptions('temporal-ai'),
  connection: await NativeConnection.connect({ address: setup.temporalAddress }),
  activities,
  plugins: [new AiSdkPlugin({ modelProvider })],
});
void worker.run();
serve({});
