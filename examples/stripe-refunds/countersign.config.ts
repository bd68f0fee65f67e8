import { defineAgent, defineConfig, openAICompatible, z } from 'countersign';
import { refundCharge, Ticket } from './refund-charge.js';
import { connect } from './stripe.js';

const env = z
  .object({
    STRIPE_SECRET_KEY: z.string(),
    COUNTERSIGN_MODEL_URL: z.url(),
    COUNTERSIGN_MODEL: z.string(),
    COUNTERSIGN_MODEL_KEY: z.string().optional(),
  })
  .parse(process.env);

export default defineConfig({
  tools: [refundCharge(connect(env.STRIPE_SECRET_KEY))],
  agents: [
    defineAgent({
      name: 'refunds',
      instructions: 'You handle one support ticket. Refund what the customer is owed, once, and say what you did.',
      model: openAICompatible({
        baseURL: env.COUNTERSIGN_MODEL_URL,
        model: env.COUNTERSIGN_MODEL,
        apiKey: env.COUNTERSIGN_MODEL_KEY,
      }),
      input: Ticket,
    }),
  ],
  limits: ['EUR', 'GBP', 'USD'].map((currency) => ({ currency, max: '5000.00', per: '24h' })),
});
