// Metrics and spans. Neither holds content, and both are no-ops until an exporter is set up.
import { createHash } from 'node:crypto';
import { type Attributes, context, type Span, SpanKind, SpanStatusCode, TraceFlags, trace } from '@opentelemetry/api';
import { Context } from '@temporalio/activity';
import type { Agent } from '../config/agents.js';
import type { Fault, Reply } from '../models/types.js';
import type { CallReport } from '../protocol/messages.js';

function inSpan<Result>(
  taskId: string,
  [operation, subject]: [string, string],
  options: { kind: SpanKind; attributes: Attributes },
  work: (span: Span) => Promise<Result>,
): Promise<Result> {
  // Derived, so that every worker and every retry joins the same trace without being told of it.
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

function countTokens(agent: Agent, { inputTokens, outputTokens }: Reply['usage']): void {
  const tokens = Context.current().metricMeter.createCounter('countersign_tokens', undefined, 'Model tokens');
  tokens.add(Math.round(inputTokens), { agent: agent.name, direction: 'input' });
  tokens.add(Math.round(outputTokens), { agent: agent.name, direction: 'output' });
}

export function observeModel<Answer extends Reply | Fault>(
  taskId: string,
  agent: Agent,
  ask: () => Promise<Answer>,
): Promise<Answer> {
  const { provider, modelId } = agent.model;
  const attributes = {
    'gen_ai.agent.name': agent.name,
    // The AI SDK adds the name of the API, as in `openai.responses`.
    'gen_ai.provider.name': provider.split('.')[0],
    'gen_ai.request.model': modelId,
  };
  return inSpan(taskId, ['chat', modelId], { kind: SpanKind.CLIENT, attributes }, async (span) => {
    const answer = await ask();
    if (answer.kind === 'fault') {
      markFailed(span, answer.fault);
    } else {
      const { inputTokens, outputTokens } = answer.usage;
      span.setAttributes({ 'gen_ai.usage.input_tokens': inputTokens, 'gen_ai.usage.output_tokens': outputTokens });
      countTokens(agent, answer.usage);
    }
    return answer;
  });
}

const FAILURES = new Set<CallReport['status']>(['failed', 'unknown', 'auth_error', 'rate_limited']);

export function observeCall(taskId: string, key: string, run: () => Promise<CallReport>): Promise<CallReport> {
  const [tool = ''] = Context.current().info.activityId.split(`:${key}`);
  const attributes = { 'gen_ai.tool.name': tool, 'gen_ai.tool.call.id': key };
  return inSpan(taskId, ['execute_tool', tool], { kind: SpanKind.INTERNAL, attributes }, async (span) => {
    const report = await run();
    span.setAttribute('countersign.status', report.status);
    if (FAILURES.has(report.status)) markFailed(span, report.status);
    countCall(report.status);
    return report;
  });
}
