// The sandbox's bank. It accepts a transfer at once, and books it or sends it back only when the demo lets days pass.

export type PaymentOrder = { payee: string; account: string; amount: string; currency: string; reference: string };
export type Instruction = PaymentOrder & { endToEndId: string };
export type Transfer = Instruction & {
  id: string;
  tenant: string;
  status: 'accepted' | 'settled' | 'returned';
  returnReason?: string;
};

export class Bank {
  /** The transfers from every tenant's account, by tenant and idempotency key. */
  readonly transfers = new Map<string, Transfer>();

  accept(tenant: string, idempotencyKey: string, instruction: Instruction): { transfer: Transfer; isNew: boolean } {
    const earlier = this.transfers.get(`${tenant}/${idempotencyKey}`);
    const transfer = earlier ?? { ...instruction, id: `TR-${this.transfers.size + 1}`, tenant, status: 'accepted' };
    this.transfers.set(`${tenant}/${idempotencyKey}`, transfer);
    return { transfer, isNew: !earlier };
  }

  find(tenant: string, endToEndId: string | null): Transfer | undefined {
    return [...this.transfers.values()].find((each) => each.tenant === tenant && each.endToEndId === endToEndId);
  }

  settle(): Transfer[] {
    const accepted = [...this.transfers.values()].filter(({ status }) => status === 'accepted');
    for (const transfer of accepted) transfer.status = 'settled';
    return accepted;
  }

  /** The latest of a payee's settled transfers. */
  sendBack(payee: string, returnReason: string): Transfer[] {
    const settled = [...this.transfers.values()]
      .filter((each) => each.status === 'settled' && each.payee === payee)
      .slice(-1);
    for (const transfer of settled) Object.assign(transfer, { status: 'returned', returnReason });
    return settled;
  }

  /** The statement as a bank's CSV. Every account is in it, so a transfer from the wrong tenant would show. */
  statement(): string {
    const lines = [...this.transfers.values()].flatMap(({ id, endToEndId, amount, currency, status }) => [
      ...(status === 'accepted' ? [] : [`${id},TRANSFER EREF+${endToEndId.toUpperCase()},${amount},,${currency}`]),
      ...(status === 'returned' ? [`${id},RETURN EREF+${endToEndId.toUpperCase()},,${amount},${currency}`] : []),
    ]);
    return ['Entry,Description,Paid out,Paid in,Currency', 'FEE-1,Account fee,12.00,,EUR', ...lines].join('\r\n');
  }
}
