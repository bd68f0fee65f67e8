import type { Embedder, Searchable, VectorCache } from '../../tool-registry/retrieval/retriever.js';

export const tool = (name, effect, description, more = {}): Searchable => ({
  name,
  effect,
  description,
  schema: { type: 'object', properties: {} },
  examples: [],
  ...more,
});

export const backOffice = [
  tool('archive_customer_ticket', 'write', "Archive a customer's support ticket."),
  tool('delete_customer_account', 'destructive', "Permanently delete a customer's account and all their tickets."),
  tool('get_customer', 'read', 'Look up a customer by ID.'),
  tool('list_tickets', 'read', 'List the open support tickets.'),
  tool('get_invoice', 'read', 'Fetch a supplier invoice.'),
  tool('match_invoice', 'read', 'Match an invoice to its purchase order.'),
  tool('get_purchase_order', 'read', 'Fetch a purchase order and its vendor.'),
  tool('list_purchase_orders', 'read', 'List the purchase orders of a vendor.'),
  tool('create_purchase_order', 'write', 'Create a purchase order for a vendor.'),
  tool('get_vendor', 'read', 'Fetch a vendor.'),
  tool('flag_invoice', 'write', 'Flag an invoice for review.'),
  tool('pay_invoice', 'destructive', 'Pay a supplier invoice from the operating account.', {
    examples: ['settle the bill from a vendor'],
  }),
  tool('pay_salary', 'destructive', 'Pay a salary.'),
  tool('list_refunds', 'read', 'List the refunds of a charge.'),
  tool('refund_charge', 'destructive', 'Refund a card charge.'),
  tool('get_forecast', 'read', 'Weather forecast for a city.'),
];

const TOPICS = [/weather|umbrella/i, /invoice/i, /ticket/i, /delete|erase/i, /customer/i, /refund/i, /order/i];

/** A model with one dimension for each topic. `behaviour` replaces its answer while it is set. */
export function topicEmbedder(modelId = 'topics') {
  const embedder = {
    specificationVersion: 'v3' as const,
    provider: 'test',
    modelId,
    maxEmbeddingsPerCall: 5,
    calls: [] as string[][],
    behaviour: undefined as Embedder['doEmbed'] | undefined,
    async doEmbed(options) {
      embedder.calls.push(options.values);
      if (embedder.behaviour) return embedder.behaviour(options);
      return { embeddings: options.values.map((text) => TOPICS.map((topic) => (topic.test(text) ? 3 : 0))) };
    },
  };
  return embedder;
}

export function memoryCache(): VectorCache {
  const stored = new Map();
  return {
    get: async (hashes) => new Map([...stored].filter(([hash]) => hashes.includes(hash))),
    put: async (vectors) => vectors.forEach((vector, hash) => void stored.set(hash, vector)),
  };
}

export const namesOf = (found) => found.matches.map(({ name }) => name);
