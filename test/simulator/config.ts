// Each run switches a random subset of features on, and gets the tools and the config that have them.

import { z } from 'zod';
import { newApproverKey, readPrivateKey } from '../../auth/approver-keys.js';
import { scriptedModel } from '../../testing/scripted-model.js';
import { newPasskey } from '../support/authenticator.js';
import { DAY, HOUR, MINUTE } from './clock.js';

export const [TIMEOUT, SETTLE, KEY_WINDOW, LIMIT_WINDOW] = [5 * MINUTE, 10 * MINUTE, 2 * HOUR, DAY];
export const LIMIT_CENTS = 250_00;
/** Fewer than a file has lines, so that a run has several groups. */
export const GROUP_SIZE = 3;
export const REQUESTER = 'clerk';

const ROLES = {
  first: ['approver', 'operator'],
  second: ['approver', 'operator'],
  third: ['approver', 'operator'],
  cfo: ['cfo'],
  // An approver who also starts the tasks, and so must never count.
  [REQUESTER]: ['approver', 'operator', 'cfo'],
};

export const PEOPLE = Object.fromEntries(
  Object.entries(ROLES).map(([subject, roles]) => {
    const { publicKey, privateKey } = newApproverKey();
    const entry = { subject, roles, tenants: ['*'], publicKey };
    return [subject, { key: readPrivateKey(privateKey), entry, passkey: newPasskey({ subject, roles }, 'EdDSA') }];
  }),
);

const SWITCHES = {
  groups: 0.35,
  accounts: 0.5,
  payeeIds: 0.4,
  dueDates: 0.3,
  editable: 0.35,
  breaker: 0.15,
  repeatable: 0.08,
  direct: 0.6,
  runs: 0.7,
  undoOnFailure: 0.3,
  twoTenants: 0.15,
  oneInvoice: 0.25,
  mandates: 0.35,
  children: 0.3,
  // The rest switch moves on.
  files: 0.3,
  schedules: 0.25,
  spellings: 0.4,
  changes: 0.5,
  outages: 0.7,
  throttles: 0.15,
  crashes: 0.5,
  rejections: 0.6,
  freezes: 0.3,
  stops: 0.4,
  deploys: 0.3,
  restores: 0.35,
  returns: 0.5,
  lies: 0.12,
};

/** Nothing else keeps a payment from its send. */
const UNHINDERED = { dueDates: false, breaker: false, stops: false, lies: false, limit: 'none', undo: 'none' };
/** Few calls are spent on an invoice that is paid already, or on a warning. */
const MANY_SENDS = {
  repeatable: [true, true, false],
  oneInvoice: false,
  groups: false,
  spellings: false,
  twoTenants: false,
  children: false,
  schedules: false,
};
const ONWARD = {
  start: 2,
  decide: 1.5,
  unfreeze: 4,
  wait: 1,
  recover: 3,
  read: 0.3,
  exposure: 0.3,
  'visit the inbox': 0.3,
};
const CALM = { deploy: 0.5, freeze: 0, 'back up': 0, restore: 0, 'fail over': 0 };

/**
 * Some rules bear only where several features meet, which chance alone seldom arranges. A theme fixes those features,
 * with a list for a choice, and multiplies the weights of their moves by the moment, which is often brief.
 */
export const THEMES = {
  resends: {
    features: {
      ...UNHINDERED,
      outages: true,
      storms: true,
      throttles: false,
      deploys: [true, true, false],
      freezes: [true, false],
      restores: [true, false],
      rejections: false,
      oneInvoice: false,
      quorum: [1, 1, 2],
      recovery: ['resend', 'both'],
    },
    weights: ({ doubt, deployed, frozen }) => ({
      ...ONWARD,
      ...(doubt ? { freeze: frozen ? 0 : 40, 'back up': 10, restore: 100, 'wait for a timer': 4 } : CALM),
      deploy: doubt === deployed ? 0.5 : 30,
    }),
  },
  'lost doubts': {
    features: {
      ...UNHINDERED,
      outages: true,
      storms: true,
      throttles: false,
      restores: true,
      oneInvoice: true,
      repeatable: false,
      twoTenants: false,
      rejections: false,
      deploys: false,
      freezes: false,
      quorum: 0,
      recovery: 'none',
    },
    weights: ({ doubt, retaken }) => ({ ...ONWARD, ...CALM, 'back up': doubt ? 10 : 0, restore: retaken ? 60 : 0 }),
  },
  failovers: {
    features: {
      ...UNHINDERED,
      restores: true,
      crashes: true,
      deploys: false,
      twoTenants: false,
      oneInvoice: [true, true, false],
      stops: [false, false, true],
      limit: ['none', 'none', 'refuse'],
      quorum: [0, 0, 0, 1],
    },
    weights: ({ stalled, overtaken, halfway, behind }) => ({
      ...ONWARD,
      crash: 0.2,
      'back up': overtaken || halfway ? 0 : stalled ? 100 : 3,
      restore: 0,
      'fail over': (overtaken || halfway) && !behind ? 60 : 0,
      resume: behind ? 30 : 0.1,
    }),
  },
  limits: {
    features: {
      ...UNHINDERED,
      ...MANY_SENDS,
      spellings: [true, true, false],
      limitByPayee: [true, true, false],
      payeeIds: [false, false, true],
      outages: true,
      quorum: 0,
      limit: ['refuse', 'wait', 'cfo'],
    },
    weights: () => ONWARD,
  },
  groups: {
    features: { direct: true, runs: true, crashes: true, oneInvoice: false, dueDates: false, quorum: [0, 0, 1] },
    weights: () => ({ ...ONWARD, start: 0.2, call: 0.2, 'run a file': 3, crash: 2 }),
  },
  mandates: {
    features: {
      ...UNHINDERED,
      ...MANY_SENDS,
      mandates: true,
      direct: true,
      runs: true,
      changes: [false, false, true],
      rejections: false,
      quorum: 1,
    },
    weights: () => ({ ...ONWARD, start: 0.3, call: 0.2, 'run a file': 1.5, 'ask for a mandate': 2, exposure: 1 }),
  },
  children: {
    features: {
      children: true,
      direct: true,
      crashes: true,
      stops: [true, true, false],
      restores: [true, false],
      oneInvoice: false,
      dueDates: false,
      quorum: [0, 1],
    },
    weights: () => ({ ...ONWARD, call: 0.3, chore: 2, crash: 2, cancel: 2, terminate: 2, 'cancel in Temporal': 2 }),
  },
  signatures: {
    features: {
      ...UNHINDERED,
      ...MANY_SENDS,
      changes: [true, false],
      deploys: [true, true, false],
      throttles: [true, false],
      rejections: [true, true, false],
      restores: false,
      mandates: false,
      quorum: 1,
    },
    weights: ({ unused, deployed }) => ({
      ...ONWARD,
      ...(unused && { change: 8, decide: 4 }),
      deploy: unused === deployed ? 0.5 : 50,
    }),
  },
};

export function featuresOf(random) {
  const theme = random.weighted({
    none: 7,
    resends: 6,
    'lost doubts': 3,
    failovers: 4,
    limits: 4,
    groups: 3,
    mandates: 3,
    children: 3,
    signatures: 5,
  });
  const fixed = Object.entries(THEMES[theme]?.features ?? {}).map(([name, value]) => [
    name,
    random.pick([value].flat()),
  ]);
  const features = {
    theme,
    ...Object.fromEntries(Object.entries(SWITCHES).map(([name, share]) => [name, random.chance(share)])),
    quorum: random.pick([0, 0, 1, 1, 1, 2]),
    recovery: random.pick(['none', 'resend', 'lookup', 'lookup', 'both']),
    settlement: random.pick(['none', 'none', 'watch', 'wait']),
    undo: random.pick(['none', 'none', 'none', 'signed', 'unsigned']),
    limit: random.pick(['none', 'none', 'refuse', 'wait', 'cfo']),
    limitByPayee: random.chance(0.5),
    ...Object.fromEntries(fixed),
  };
  // A mandate names accounts, and stands in for a signature.
  const mandates = features.mandates && (theme === 'none' || features.quorum > 0);
  return { ...features, mandates, ...(mandates && { accounts: true, quorum: features.quorum || 1 }) };
}

/** What a deploy may change. Each is undone by the deploy `back`. */
export const DEPLOYS = {
  back: () => ({}),
  stricter: ({ quorum }) => ({ quorum: Math.min(quorum + 1, 2) }),
  looser: () => ({ quorum: 0 }),
  'first leaves': () => ({ without: 'first' }),
  'new schema': () => ({ newSchema: true }),
  'no recovery': () => ({ recovery: 'none' }),
  'all recovery': () => ({ recovery: 'both' }),
  'payee ids': ({ payeeIds }) => ({ payeeIds: !payeeIds }),
};

const minutes = (ms) => `${ms / MINUTE}m`;

function toolsOf(terms, provider) {
  const keyed = terms.recovery === 'resend' || terms.recovery === 'both';
  const common = (quorum, recovery) => ({
    description: 'Move money.',
    effect: quorum > 0 ? 'destructive' : 'write',
    approval: quorum > 0 ? { role: 'approver', quorum } : 'none',
    direct: terms.direct,
    concurrency: GROUP_SIZE,
    timeout: minutes(TIMEOUT),
    breaker: terms.breaker ? 2 : false,
    amount: (_, { preview }) => ({ minor: preview.cents, currency: 'EUR' }),
    recovery: {
      settle: minutes(SETTLE),
      ...(keyed && { resendWithin: minutes(KEY_WINDOW) }),
      ...((recovery === 'lookup' || recovery === 'both') && { lookup: (_, ctx) => provider.lookUp(ctx) }),
    },
    ...(terms.settlement !== 'none' && {
      settlement: { check: (_, ctx) => provider.check(ctx), watchFor: '400d', wait: terms.settlement === 'wait' },
    }),
    payee: (_, { preview: { vendor, name, account } }) =>
      terms.accounts ? { name, account, ...(terms.payeeIds && { id: vendor }) } : name,
    ...(terms.editable && { editable: ['percent'] }),
  });
  const input = z.object({
    invoices: z.array(z.string()),
    percent: z.int().default(100),
    ...(terms.newSchema && { memo: z.string().optional() }),
  });
  const keysOf = (prefix) => (args) => {
    const keys = args.invoices.map((invoice) => `${prefix}:${invoice}`);
    return terms.groups ? keys : keys[0];
  };
  const sending = (tool, quorum) => (_, ctx) => provider.send(ctx, { ...terms, tool, quorum, keyed });
  const refundQuorum = terms.undo === 'signed' ? 1 : 0;
  const pay = {
    ...common(terms.quorum, terms.recovery),
    name: 'pay',
    input,
    preview: (args, ctx) => provider.preview(args, ctx),
    ...(terms.repeatable ? { repeatable: true } : { businessKey: keysOf('pay') }),
    ...(terms.dueDates && { notBefore: (_, { preview }) => new Date(preview.dueAt) }),
    ...(terms.undo !== 'none' && {
      undo: { tool: 'refund', args: (_, { preview }) => ({ ...preview, percent: 100 }) },
    }),
    ...(terms.mandates && terms.quorum > 0 && { mandate: { role: 'approver' } }),
    run: sending('pay', terms.quorum),
  };
  const text = z.string();
  const refund = {
    ...common(refundQuorum, terms.recovery),
    name: 'refund',
    input: input.extend({ cents: z.int(), vendor: text, name: text, account: text }),
    preview: ({ percent, ...args }, ctx) => provider.note(ctx, { ...args, cents: (args.cents * percent) / 100 }),
    businessKey: keysOf('refund'),
    run: sending('refund', refundQuorum),
  };
  const split = {
    name: 'split',
    description: 'Split the work.',
    effect: 'read',
    timeout: minutes(TIMEOUT),
    direct: terms.direct,
    input: z.object({ children: z.array(z.any()) }),
    run: ({ children }, ctx) => provider.split(children, ctx),
  };
  return [pay, ...(terms.undo === 'none' ? [] : [refund]), ...(terms.children ? [split] : [])];
}

/** `terms` are a run's features, as its latest deploy has changed them. `provider` is the bank and the ERP. */
export function configOf(terms, provider) {
  const limit = {
    currency: 'EUR',
    max: `${LIMIT_CENTS / 100}.00`,
    per: minutes(LIMIT_WINDOW),
    whenExceeded: terms.limit === 'cfo' ? { role: 'cfo' } : terms.limit,
    ...(terms.limitByPayee && { by: 'payee' }),
  };
  const agent = {
    name: 'payables',
    instructions: '',
    model: scriptedModel(({ input, step }) => input.steps[step - 1] ?? 'Done.'),
    verify: ({ input }) => (input.fails ? 'The booking is missing.' : undefined),
    ...(terms.undoOnFailure && terms.undo !== 'none' && { onFailure: 'undo' }),
  };
  return {
    tools: toolsOf(terms, provider),
    agents: [agent],
    approvers: Object.values(PEOPLE).flatMap(({ entry, passkey }) =>
      entry.subject === terms.without ? [] : [entry, passkey.entry],
    ),
    limits: terms.limit === 'none' ? [] : [limit],
  };
}
