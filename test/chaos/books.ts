// What the checker reads. A restore erases rows and signatures, so most of it is the run's own record.

export const newRecords = () => ({
  /** Each task that was started, and for which invoice. */
  starts: [],
  /** What people signed, as they saw it, with the receipt if one came. */
  signatures: [],
  /** As `notify` delivered them. */
  events: [],
  /** From when to when each freeze was certainly in force. */
  freezes: [],
  /** From when to when each worker may have served its version of the config. */
  deploys: [],
  /** When each restore began. */
  restoredAt: [],
  /** What `recover` printed. */
  recoveries: [],
  /** The ledger's claims, copied before each restore. */
  claims: [],
});

export const readClaims = (rows) =>
  rows(`
    select key, attempts.fence, tool, (extract(epoch from created_at) * 1000)::float8 as at
    from attempts join effects using (key) where event = 'sent'`);

export async function readBooks({ bank, rows, client }, records, tasks) {
  const { statement, arrivals } = await bank.ask('books');
  return {
    ...records,
    statement,
    arrivals,
    invoices: tasks.flatMap(({ id, dropped, invoices }) =>
      invoices.map((invoice) => ({ ...invoice, owed: invoice.id === id, chased: !dropped })),
    ),
    inbox: await client.pending(),
    claims: [...records.claims, ...(await readClaims(rows))],
    effects: await rows(`
      select key, task_id as "taskId", tool, state, settlement, stub, business_key as "businessKey",
        amount_minor::float8 as cents
      from effects`),
  };
}
