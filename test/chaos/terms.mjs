// What the bank, the tools, the people and the checker all go by.
export const TIMEOUT_MS = 2000;
/** Longer than a heartbeat's timeout, so that the other worker takes over from one that will wake again. */
export const LONGEST_PAUSE_MS = 7000;
export const LATEST_COMMIT_MS = 2000;
/** A request can leave a handler at the end of a pause, and then be late. The rest is slack for a busy machine. */
export const SETTLE_MS = LONGEST_PAUSE_MS + LATEST_COMMIT_MS + 1000;
export const KEYS_LAST_MS = 120_000;
export const LATEST_RETURN_MS = 9000;

/** The approvers reject every payment to it. */
export const FRAUD_ACCOUNT = 'XX99';
export const LIAR = 'pay_liar';
/** The tools whose payments settle late, can come back, and can be recalled. */
export const WIRES = ['sepa', 'sepa_waiting'];

// Deploys go back and forth between the versions 0 and 1 of the config.

export function signersNeeded(version, cents) {
  if (version === 0) return cents >= 800_000 ? 1 : 0;
  if (cents >= 900_000) return 2;
  return cents >= 700_000 ? 1 : 0;
}

export const decimal = (cents) => (cents / 100).toFixed(2);
export const centsOf = (amount) => Math.round(Number(amount) * 100);

export const nameOf = (version, tool) => (version === 1 && tool === 'pay_lookup' ? 'transfer_lookup' : tool);

/** Version 0 gives these an amount in euros and version 1 in cents, so the wrong one would pay a hundredfold. */
export const takesAmount = (tool) => tool === 'pay_none' || tool === 'pay_resend';

export function callOf(version, tool, { invoice, cents, memo }) {
  const amount = version === 0 ? decimal(cents) : cents;
  return {
    tool: nameOf(version, tool),
    args: { invoice, ...(takesAmount(tool) && { amount }), ...(memo && { memo }) },
  };
}
