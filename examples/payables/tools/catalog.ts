// The rest of a back office, look-alikes included. The model is offered five tools a turn and searches for the others.
import { defineTool, outcome, type ToolDefinition, z } from 'countersign';
import { erp } from '../sandbox/client.js';

const textFields = (fields: string[]): z.ZodType<Record<string, string>> =>
  z.object(Object.fromEntries(fields.map((field) => [field, z.string()])));

/** A tool that finds the records of a collection by some of their fields. */
function reads(name: string, description: string, collection: string, ...fields: string[]): ToolDefinition {
  return defineTool({
    name,
    description,
    effect: 'read',
    scopes: ['erp:read'],
    input: textFields(fields),
    run: async (args, ctx) => {
      const records = await erp.find(ctx, collection, args);
      return records.length > 0 ? records : outcome.empty();
    },
  });
}

/** A tool that files a document. Each has a scope of its own, and the payables token holds none of them. */
const files =
  (effect: 'write' | 'destructive') =>
  (name: string, description: string, collection: string, ...fields: string[]): ToolDefinition =>
    defineTool({
      name,
      description,
      effect,
      scopes: [`${collection}:write`],
      input: textFields(fields),
      businessKey: (args) => `${name}:${fields.map((field) => args[field]).join(':')}`,
      recovery: { resendWithin: '24h' },
      run: async (args, ctx) => outcome.ok(await erp.add(ctx, collection, args)),
    });
const writes = files('write');
const gated = files('destructive');

export const catalog = [
  // Payables
  reads('get_vendor', 'Look up a vendor and its bank account by name.', 'vendors', 'name'),
  reads('get_purchase_order', 'Look up a purchase order: its vendor and amount.', 'purchase-orders', 'id'),
  reads('get_goods_receipt', 'Look up the goods received for a purchase order.', 'goods-receipts', 'purchaseOrder'),
  reads('get_supplier_invoice', 'Read a supplier invoice from the register.', 'invoices', 'number'),
  reads('list_supplier_invoices', 'List all that one supplier has billed.', 'invoices', 'vendor'),
  reads('list_flags', 'List the documents that are held for review.', 'flags'),
  reads('list_vendors', 'List every approved supplier.', 'vendors'),
  reads('list_purchase_orders', 'List all that was bought from one supplier.', 'purchase-orders', 'vendorId'),
  reads('get_vendor_contract', 'Read the terms and renewal date agreed with a supplier.', 'contracts', 'vendorId'),
  writes('request_purchase', 'Ask procurement to raise a purchase order.', 'requisitions', 'vendorId', 'item'),
  gated('change_vendor_account', 'Request new bank details for a vendor.', 'account-changes', 'vendorId', 'account'),

  // Receivables
  reads('get_customer', 'Look up a customer by name.', 'customers', 'name'),
  reads('list_customers', 'List the customers in a country.', 'customers', 'country'),
  reads('get_sales_order', 'Look up an order that a customer placed with us.', 'sales-orders', 'id'),
  reads('list_sales_orders', 'List what a customer has ordered.', 'sales-orders', 'customerId'),
  reads('get_sales_invoice', 'Read an invoice that we sent to a customer.', 'sales-invoices', 'id'),
  reads('list_sales_invoices', 'List our own invoices that are open, overdue or settled.', 'sales-invoices', 'status'),
  reads('list_credit_notes', 'List the credit given to a customer.', 'credit-notes', 'customerId'),
  reads('get_subscription', 'Look up the plan that a customer subscribes to.', 'subscriptions', 'customerId'),
  writes('send_payment_reminder', 'Remind a customer of an overdue invoice.', 'reminders', 'salesInvoiceId', 'level'),
  gated('issue_credit_note', 'Credit a customer for an invoice.', 'credit-notes', 'customerId', 'salesInvoiceId'),
  gated('refund_customer', 'Order the refund of an invoice that a customer paid.', 'refunds', 'salesInvoiceId'),
  gated('write_off_invoice', 'Write off a sales invoice as bad debt.', 'write-offs', 'salesInvoiceId'),
  gated('cancel_subscription', 'End a subscription at the close of its term.', 'cancellations', 'subscriptionId'),

  // Staff and the general ledger
  reads('get_expense_claim', 'Read an expense claim from a member of staff.', 'expense-claims', 'id'),
  reads('list_expense_claims', 'List the expenses charged to a cost centre.', 'expense-claims', 'costCentre'),
  reads('get_budget', 'Read the yearly budget of a cost centre.', 'budgets', 'costCentre'),
  reads('get_ledger_account', 'Look up an account in the chart of accounts.', 'accounts', 'id'),
  reads('list_journal_entries', 'List the postings of an accounting period.', 'journal', 'period'),
  reads('get_exchange_rate', 'Read the booking rate of a currency against the euro.', 'exchange-rates', 'currency'),
  reads('get_tax_rate', 'Read the standard VAT rate of a country.', 'tax-rates', 'country'),
  writes('post_journal_entry', 'Post to the general ledger.', 'journal', 'period', 'debit', 'credit', 'amount', 'text'),
  gated('pay_expense_claim', 'Release an expense claim for the next payroll.', 'reimbursements', 'claimId'),
  gated('close_period', 'Close an accounting period to new postings.', 'closings', 'period'),

  // Support
  reads('get_ticket', 'Read a support ticket.', 'tickets', 'id'),
  reads('list_tickets', 'List the support tickets of a customer.', 'tickets', 'customerId'),
  reads('list_ticket_replies', 'Read the conversation on a support ticket.', 'replies', 'ticketId'),
  reads('get_help_article', 'Find the help article on a topic.', 'articles', 'topic'),
  reads('track_shipment', 'Find where the delivery of a sales order is.', 'shipments', 'salesOrderId'),
  writes('open_ticket', 'Open a support ticket for a customer.', 'tickets', 'customerId', 'title'),
  writes('reply_to_ticket', 'Answer a customer on a support ticket.', 'replies', 'ticketId', 'text'),
  writes('flag_ticket', 'Flag a support ticket for a supervisor.', 'escalations', 'ticketId', 'reason'),
];
