import { outcome } from 'countersign';
import Stripe from 'stripe';

type Refusal = ReturnType<(typeof outcome)['failed' | 'rateLimited' | 'authError']>;

/** A client that sends each request exactly once, so that an error speaks for the whole attempt. */
export function connect(apiKey: string, options?: Stripe.StripeConfig): Stripe {
  return new Stripe(apiKey, {
    maxNetworkRetries: 0,
    // The default client resends after a closed connection, even with retries off.
    httpClient: Stripe.createFetchHttpClient(),
    // Below the tool's timeout, because the SDK takes no abort signal.
    timeout: 20_000,
    ...options,
  });
}

/** With `approval_required`, Stripe holds the request and carries it out by itself once its own reviewer agrees. */
function mayStillHappen({ code = '', headers }: Stripe.errors.StripeError): boolean {
  const later = ['approval_required', 'idempotency_key_in_use', 'lock_timeout'];
  return later.includes(code) || headers?.['stripe-should-retry'] === 'true';
}

/** The outcome of an error that proves that nothing changed. Any other is thrown on, which makes the outcome unknown. */
export function definite(error: unknown): Refusal {
  const { errors } = Stripe;
  if (error instanceof errors.StripeRateLimitError) return outcome.rateLimited();
  if (error instanceof errors.StripeError && mayStillHappen(error)) throw error;
  if (error instanceof errors.StripeError && error.code === 'action_blocked') return outcome.failed(error.message);
  // Stripe's own message quotes part of the key.
  if (error instanceof errors.StripeAuthenticationError) return outcome.authError('Stripe refused the API key.');
  if (error instanceof errors.StripePermissionError) return outcome.authError('The Stripe key lacks a permission.');
  if (error instanceof errors.StripeInvalidRequestError || error instanceof errors.StripeCardError) {
    return outcome.failed(error.message);
  }
  throw error;
}
