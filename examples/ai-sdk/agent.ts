// An agent that knows nothing of Countersign but a URL and a token. Its tools and their schemas come over MCP.
import { createMCPClient } from '@ai-sdk/mcp';
import { generateText, type LanguageModel, stepCountIs } from 'ai';

export async function runAgent(
  model: LanguageModel,
  prompt: string,
  door: { url: string; token: string },
): Promise<string> {
  const countersign = await createMCPClient({
    // A signature takes longer than any call could wait, so this agent waits only a moment.
    transport: { type: 'http', url: `${door.url}/mcp?wait=1s`, headers: { authorization: `Bearer ${door.token}` } },
  });
  try {
    const { text } = await generateText({
      model,
      system: 'You are an accounts-payable clerk. Say what is paid, and what still waits for whom.',
      prompt,
      tools: await countersign.tools(),
      stopWhen: stepCountIs(10),
    });
    return text;
  } finally {
    await countersign.close();
  }
}
