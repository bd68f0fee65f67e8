// Metrics and spans. Neither holds content, and both are no-ops until an exporter is set up.
import { createHash } from 'node:crypto';
import { type Attributes, context, type Span, SpanKind, SpanStatusCode, TraceFlags, trace } from '@opentelemetry/api';
import { Context } from '@temporalio/activity';
import type { Agent } from '../config/agents.js';
import type { Fault, Reply, Tokens } from '../models/types.js';
import type { Report } from '../protocol/messages.js';

function inSpan<Result>(
  taskId: string,
  [operation, subject]: [string, string],
  options: { kind: SpanKind; attributes: Attributes },
  work: (span: Span) => Promise<Result>,
): Promise<Result> {
  // The trace ID is derived from the task's ID, so that every worker and every retry joins the same trace without being
  // told of it.
  const id = createHash('sha256').update(taskId).digest('hex');
  const task = { traceId: id.slice(0, 32), spanId: id.slice(32, 48), traceFlags: TraceFlags.SAMPLED, isRemote: true };
  const attributes = { 'gen_ai.operation.name': operation, 'gen_ai.conversation.id': taskId, ...options.attributes };
  const parent = trace.setSpanContext(context.active(), task);
  return trace
    .getTracer('countersign')
    .startActiveSpan(`${operation} ${subject}`, { ...options, attributes }, parent, (span) =>
      work(span)
        .catch((error: unknown) => {
          markFailed(span, '_OTHER');
          throw error;
        })
        .finally(() => span.end()),
    );
}

function markFailed(span: Span, type: string): void {
  span.setAttribute('error.type', type).setStatus({ code: SpanStatusCode.ERROR });
}

export function countCall(status: string): void {
  Context.current()
    .metricMeter.createCounter('countersign_calls', undefined, 'Tool calls, by how they stood')
    .add(1, { status });
}

function countTokens(span: Span, agent: Agent, { inputTokens, outputTokens, cachedTokens }: Tokens): void {
  span.setAttributes({
    'gen_ai.usage.input_tokens': inputTokens,
    'gen_ai.usage.output_tokens': outputTokens,
    'gen_ai.usage.cache_read.input_tokens': cachedTokens,
  });
  const { metricMeter } = Context.current();
  const tokens = metricMeter.createCounter('countersign_tokens', undefined, 'Model tokens');
  tokens.add(inputTokens, { agent: agent.name, direction: 'input' });
  tokens.add(outputTokens, { agent: agent.name, direction: 'output' });
  // A counter of its own, since these are among the input tokens and would spoil a sum over directions.
  metricMeter
    .createCounter('countersign_cached_tokens', undefined, 'Input tokens read from a cache')
    .add(cachedTokens, { agent: agent.name });
}

/** The GenAI conventions' name for a provider, by how the AI SDK's name starts, where the two differ. */
const PROVIDERS: [RegExp, string][] = [
  [/^(amazon-)?bedrock/, 'aws.bedrock'],
  [/^(google\.?)?vertex/i, 'gcp.vertex_ai'],
  [/^google/, 'gcp.gemini'],
  [/^azure/, 'azure.ai.openai'],
  [/^mistral/, 'mistral_ai'],
  [/^xai/, 'x_ai'],
  [/^moonshot/, 'moonshot_ai'],
  [/^watsonx/, 'ibm.watsonx.ai'],
  // The conventions name a server by the API that the client speaks to it.
  [/^openaiCompatible/, 'openai'],
];

export function providerName(provider: string): string {
  // The AI SDK adds the name of the API, as in `openai.responses`.
  return PROVIDERS.find(([start]) => start.test(provider))?.[1] ?? provider.replace(/\..*/, '');
}

export function observeModel<Answer extends Reply | Fault>(
  taskId: string,
  agent: Agent,
  ask: () => Promise<Answer>,
): Promise<Answer> {
  const { provider, modelId } = agent.model;
  const attributes = {
    'gen_ai.agent.name': agent.name,
    'gen_ai.provider.name': providerName(provider),
    'gen_ai.request.model': modelId,
  };
  return inSpan(taskId, ['chat', modelId], { kind: SpanKind.CLIENT, attributes }, async (span) => {
    const answer = await ask();
    if (answer.kind === 'fault') markFailed(span, answer.fault);
    if (answer.usage) countTokens(span, agent, answer.usage);
    return answer;
  });
}

const FAILURES = new Set(['failed', 'unknown', 'auth_error', 'rate_limited']);

export function observeCall(taskId: string, key: string, run: () => Promise<Report>): Promise<Report> {
  const [tool = ''] = Context.current().info.activityId.split(`:${key}`);
  const attributes = { 'gen_ai.tool.name': tool, 'gen_ai.tool.call.id': key };
  return inSpan(taskId, ['execute_tool', tool], { kind: SpanKind.INTERNAL, attributes }, async (span) => {
    const report = await run();
    const { status = '' } = report;
    span.setAttribute('countersign.status', status);
    if (FAILURES.has(status)) markFailed(span, status);
    countCall(status);
    return report;
  });
}
