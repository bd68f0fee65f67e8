// The checker's own reading of keys, people and losses. No file in this folder imports anything of the engine.
import { invoiceOf } from '../provider.js';

export const inDoubt = (state) => state === 'in_flight' || state === 'unknown';
export const effectOf = (rows, key) => rows.effects.find((effect) => effect.key === key);
export const sendOf = ({ provider }, payment) => provider.sends.find(({ label }) => label === payment.label);
export const centsOf = ({ amount }) => Math.round(Number(amount.value) * 100);
export const sumOf = (items) => items.reduce((total, { cents }) => total + cents, 0);
export const describe = ({ label, taskId, cents, invoices }) => `${label} of ${taskId} (${cents} for ${invoices})`;
export const hasEvent = ({ events }, type, key) => events.some((event) => event.type === type && event.key === key);

/** A stop of a task is its children's too. They are known by the form of their IDs, and not by what the ledger says. */
export const parentOf = (taskId) => /^(.*?)\/child:/.exec(taskId)?.[1];
export const reaches = (stop, taskId) => stop.taskId === taskId || stop.taskId === parentOf(taskId);

export const counted = ({ decisions }, verdict) =>
  decisions.filter((each) => each.verdict === verdict && each.receipt?.counted);

/** A decision that has reached the engine counts for the checker too, though its judge may have died unheard. */
export const given = ({ decisions }, verdict) => decisions.filter((each) => each.verdict === verdict);

/** A signer who is told that their signature came too late, or does not count, must be able to rely on that. */
export const unrefused = (world, verdict) => given(world, verdict).filter(({ receipt }) => receipt?.counted !== false);

export const isLiedAbout = (world, key) =>
  world.lies.has(key) || world.decisions.some(({ topic, isFalse }) => topic === key && isFalse);

export const hasLies = ({ lies, decisions }) => lies.size > 0 || decisions.some(({ isFalse }) => isFalse);

export const exactly = (spelling) => spelling.replace('\u200b', '');
const overlap = (a, b, read) => a.invoices.some((one) => b.invoices.some((other) => read(one) === read(other)));
const toolOf = (each) => each.terms?.tool ?? each.tool;
export const alike = (a, b, read = invoiceOf) =>
  a.tenant === b.tenant && toolOf(a) === toolOf(b) && overlap(a, b, read);
export const matterOf = ({ tenant, tool, preview }) => ({ tenant, tool, ...preview });

/** Undone once, even if that came back: the ledger then says that it is contradicted. */
const isUndone = ({ provider }, { key }) => provider.payments.some(({ undoes }) => undoes === key);
export const stands = (world, payment) =>
  !payment.returned && !isUndone(world, payment) && !isLiedAbout(world, payment.key);

/** The one gap: the database lost a stop before this claim, and before the witness had it. */
export const isUnseen = ({ lostAt, witnessedAt }, send) => lostAt < send.committedAt && !(witnessedAt < lostAt);

/** `recover` ran before this claim, and the request had opened before the loss, which may have taken a rejection. */
export const predatesLoss = ({ lostAt, lostOn, restoredAt }, send, { openedAt }) =>
  lostAt < restoredAt && restoredAt < send.committedAt && Date.parse(openedAt) < lostOn;
