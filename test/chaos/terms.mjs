// What the bank, the tools, the people and the checker all go by.
export const TIMEOUT_MS = 2000;
/** Longer than a heartbeat's timeout, so that the other worker takes over from one that will wake again. */
export const LONGEST_PAUSE_MS = 7000;
export const LATEST_COMMIT_MS = 2000;
/** A request can leave a handler at the end of a pause, and then be late. The rest is slack for a busy machine. */
export const SETTLE_MS = LONGEST_PAUSE_MS + LATEST_COMMIT_MS + 1000;
export const KEYS_LAST_MS = 120_000;

export const needsApproval = (amount) => Number(amount) >= 8000;
/** The approver rejects every payment to it. */
export const FRAUD_ACCOUNT = 'XX99';
export const LIAR = 'pay_liar';
