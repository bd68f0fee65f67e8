// Preloaded, so that the sandbox evaluates them once and not for each workflow.
export { generateText, stepCountIs } from 'ai';
export { z } from 'zod';
