import fc from 'fast-check';
import { expect, test } from 'vitest';
import { planRecovery } from '../../engine/calls/doubt.js';

test("a resend lands inside the provider's key window, whatever the tool's timeout and settle", () => {
  const seconds = fc.integer({ min: 1, max: 600 }).map((count) => count * 1000);
  const tools = fc.record({ timeoutMs: seconds, landsWithinMs: seconds, resendWithinMs: seconds, pollForMs: seconds });
  const effect = { firstSentAt: new Date(0), quietAt: new Date(0), resendRefused: false };
  const property = fc.property(tools, (tool) => {
    const terms = { resendWithinMs: tool.resendWithinMs, lookup: false };
    const { resend } = planRecovery({ effect, tool, terms, finding: undefined, now: new Date(0), stopped: false });
    fc.pre(resend !== undefined);
    expect(resend.until.getTime() + resend.quietInMs).toBeLessThan(tool.resendWithinMs);
  });
  fc.assert(property, { seed: 1 });
});
