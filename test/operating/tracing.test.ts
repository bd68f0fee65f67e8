import { createHash } from 'node:crypto';
import { trace } from '@opentelemetry/api';
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import { defineAgent, defineTool, outcome, z } from 'countersign';
import { scriptedModel } from 'countersign/testing';
import { expect, onTestFinished, test } from 'vitest';
import { sharedStack } from '../support/stack.js';

const { stack, client, start } = await sharedStack();

test("a task's spans share one trace, follow the GenAI conventions and hold no content", async () => {
  const exporter = new InMemorySpanExporter();
  new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
  onTestFinished(() => trace.disable());
  const look = defineTool({
    name: 'look',
    description: 'Look an account up.',
    effect: 'read',
    input: z.object({ account: z.string() }),
    run() {
      trace.getTracer('bank').startSpan('GET /accounts').end();
      return outcome.failed('PRIVATE message');
    },
  });
  const model = scriptedModel([{ tool: 'look', args: { account: 'PRIVATE account' } }, 'PRIVATE answer']);
  await stack.startWorker({ tools: [look], agents: [defineAgent({ name: 'clerk', instructions: 'PRIVATE', model })] });
  await client.result(await start('clerk', { id: 'traced', goal: 'PRIVATE goal' }));

  const spans = exporter.getFinishedSpans();
  const [chat, own, tool] = spans;
  expect(spans.map(({ name }) => name)).toEqual([
    'chat scripted',
    'GET /accounts',
    'execute_tool look',
    'chat scripted',
  ]);
  const traceId = createHash('sha256').update('acme/traced').digest('hex').slice(0, 32);
  expect(new Set(spans.map((span) => span.spanContext().traceId))).toEqual(new Set([traceId]));
  expect(own.parentSpanContext.spanId).toBe(tool.spanContext().spanId);
  expect(chat.attributes).toMatchObject({
    'gen_ai.operation.name': 'chat',
    'gen_ai.agent.name': 'clerk',
    'gen_ai.usage.input_tokens': expect.any(Number),
  });
  expect(tool.attributes).toMatchObject({ 'gen_ai.tool.name': 'look', 'error.type': 'failed' });
  expect(JSON.stringify(spans.map(({ attributes, events, status }) => [attributes, events, status]))).not.toContain(
    'PRIVATE',
  );
});
