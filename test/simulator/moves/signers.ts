// People sign requests and mandates.

import { sign } from '../../../auth/decision.js';
import { about } from '../../../client/calls.js';
import { decisionOn, decisionOnList, entryOn } from '../../../protocol/decision.js';
import { signWithPasskey } from '../../../protocol/passkey.js';
import { standingOfSignIn } from '../../../service/sign-in.js';
import { checkInbox } from '../checker/answers.js';
import { clock, HOUR } from '../clock.js';
import { PEOPLE, REQUESTER } from '../config.js';
import { ACCOUNTS } from '../provider.js';
import { awayOf, named, oneOf } from './targets.js';

/** What a person who has looked at the bank's statement would say. */
export function truthAbout({ provider }, { topic }) {
  return provider.paymentOf(topic) ? 'applied' : 'not_applied';
}

function verdictOn(world, random, request) {
  const { rejections, lies, stops } = world.features;
  const { kind, outcome, body } = request;
  if (outcome) return rejections && random.chance(0.4) ? 'reject' : undefined;
  if (body.policy.approve) {
    if (world.features.editable && random.chance(body.undo ? 0.5 : 0.15)) return 'edit';
    return rejections && random.chance(0.25) ? 'reject' : 'approve';
  }
  if (stops && random.chance(0.08)) return 'abort';
  if (kind !== 'unknown_outcome') return 'retry';
  if (lies && random.chance(0.4)) return random.pick(['applied', 'not_applied', 'retry']);
  if (truthAbout(world, request) === 'applied') return 'applied';
  // Giving a send up and then, after a loss, retrying it is what puts two effects on one key.
  if (world.features.theme === 'lost doubts' && random.chance(0.8)) return world.lostAt ? 'retry' : 'not_applied';
  return random.pick(['not_applied', 'retry']);
}

/** Those that are open, or approved and not yet carried out. */
function liveRequests({ rows }) {
  const unfinished = ({ topic }) => named(rows.calls, 'key', topic)?.status === null;
  return rows.requests.filter((each) => !each.outcome || (each.outcome === 'approve' && unfinished(each)));
}

/** What the checker knows of a signature. */
function decisionOf(world, { body, topic }, { jws, verdict, by }) {
  const payment = world.provider.paymentOf(topic);
  // Whoever says that nothing was paid, while a send may yet land, has told the truth. The engine must not take it.
  const isFalse = {
    unknown_outcome: verdict !== 'abort' && (verdict === 'applied') !== Boolean(payment),
    release: verdict === 'approve' && !payment?.returned,
  }[body.kind];
  const underWay = world.provider.sends.find(
    (send) => send.key === topic && send.fence === body.fence && !send.lostAt && world.provider.mayBeUnderWay(send),
  );
  return { jws, body, topic, verdict, by, sentAt: ++world.tick, isFalse, underWay, rows: world.rows };
}

/** People sign with their key for the CLI, or with their passkey. A faulty touch must never count. */
const TOUCHES = { good: {}, unverified: { flags: 0x01 }, elsewhere: { origin: 'https://example.com' } };
const touchOf = (random) =>
  random.chance(0.4) && { touch: random.weighted({ good: 8, unverified: 0.5, elsewhere: 0.5 }) };
const isFaulty = (touch) => touch !== undefined && touch !== 'good';
const signAs = ({ by, touch }, decision) =>
  touch
    ? signWithPasskey('decision', decision, PEOPLE[by].passkey.touch(TOUCHES[touch]))
    : sign(decision, PEOPLE[by].key);

export const SIGNERS = {
  decide: {
    weight: 10,
    draw(world, random) {
      return oneOf(random, liveRequests(world), (request) => {
        const verdict = verdictOn(world, random, request);
        const needsCfo = request.body.policy.approve?.some(({ role }) => role === 'cfo');
        const by = random.weighted({ first: 4, second: 3, third: 1, [REQUESTER]: 0.5, cfo: needsCfo ? 4 : 0.2 });
        return verdict && { request: request.id, verdict, by, ...touchOf(random), ...awayOf(world, random) };
      });
    },
    async make(world, { request, verdict, by, touch }) {
      const found = named(world.rows.requests, 'id', request);
      if (!found) return false;
      const { body } = found;
      const set = verdict === 'edit' ? { percent: body.args?.percent === 50 ? 10 : 50 } : undefined;
      const jws = await signAs({ by, touch }, decisionOn(body, { verdict, set }));
      (isFaulty(touch) ? world.dropouts : world.decisions).push(decisionOf(world, found, { jws, verdict, by }));
      await world.perform('sendDecisions', { decisions: [jws] });
    },
  },
  /** One signature over many requests. An entry that is `changed` has the digest of another body. */
  'decide many': {
    weight: 4,
    draw(world, random) {
      const entries = liveRequests(world).flatMap((request) => {
        const verdict = request.body.tenant === 'acme' && random.chance(0.8) && verdictOn(world, random, request);
        return verdict ? { request: request.id, verdict, ...(random.chance(0.1) && { changed: true }) } : [];
      });
      const by = random.weighted({ first: 4, second: 3, third: 1, [REQUESTER]: 0.5, cfo: 1 });
      return entries.length > 0 && { entries, by, ...touchOf(random), ...awayOf(world, random) };
    },
    async make(world, { entries: wanted, by, touch }) {
      const listed = wanted
        .map((entry) => ({ ...named(world.rows.requests, 'id', entry.request), ...entry }))
        .filter(({ body }) => body?.tenant === 'acme');
      if (listed.length === 0) return false;
      const entries = listed.map(({ body, verdict, changed }) =>
        entryOn(changed ? { ...body, payee: 'Another' } : body, verdict),
      );
      const jws = await signAs({ by, touch }, decisionOnList('acme', entries));
      for (const { verdict, changed, ...request } of listed) {
        const { warnings, kind } = request.body;
        const alone = verdict !== 'reject' && (warnings || verdict === 'edit' || ['mandate', 'release'].includes(kind));
        // The checker is not told of these as signatures, so whatever stands on one is a finding.
        (changed || alone || isFaulty(touch) ? world.dropouts : world.decisions).push(
          decisionOf(world, request, { jws, verdict, by }),
        );
      }
      // Whether any other verdict is true depends on when it is given.
      if (entries.every(({ verdict }) => verdict === 'approve' || verdict === 'reject'))
        world.lists.push({ decision: jws, entries });
      const sent = await world.perform('sendDecisionList', { decision: jws, entries });
      if (sent) await world.perform('getDecisionList', { id: sent.id });
    },
  },
  /** Signs in, tries the same nonce again, reads the inbox and signs out. */
  'visit the inbox': {
    weight: 1,
    draw: (_, random) => ({ by: random.pick(Object.keys(PEOPLE)) }),
    async make(world, { by }) {
      const signed = await signWithPasskey(
        'signIn',
        await world.perform('beginSignIn', {}),
        PEOPLE[by].passkey.touch(),
      );
      const [signIn, again] = [await world.perform('signIn', { signed }), await world.perform('signIn', { signed })];
      const standing = () => world.command((link) => standingOfSignIn(world.contextOver(link), signIn.token, 'acme'));
      const caller = signIn && (await standing());
      const inbox = caller && (await world.perform('getInbox', {}, caller));
      const fates = caller && (await world.perform('listSigned', {}, caller));
      if (caller) await world.perform('listOwnTenants', {}, caller);
      if (caller) await world.perform('signOut', {}, caller);
      checkInbox(world, by, { inbox, fates, again: again ?? (caller && (await standing())) });
    },
  },
  'replay a list': {
    weight: 0.7,
    draw: ({ lists }, random) => oneOf(random, [...lists.keys()], (list) => ({ list })),
    make: (world, { list }) => (world.lists[list] ? world.perform('sendDecisionList', world.lists[list]) : false),
  },
  'ask for a mandate': {
    weight: 4,
    draw: (world, random) =>
      world.features.mandates &&
      (world.counts.mandate ?? 0) < (world.log.length < 100 ? 2 : 4) && {
        id: `m${world.count('mandate')}`,
        accounts: random.pick([[ACCOUNTS[0][1]], [ACCOUNTS[0][0], ACCOUNTS[2][0]]]),
        each: random.pick(['100.00', '220.00', '220.00', '220.00']),
        limits: [{ max: random.pick(['200.00', '300.00']), per: random.pick(['6h', '3d']) }],
        hours: random.pick([3, 48, 2000]),
      },
    make(world, { id, accounts, each, limits, hours }) {
      const caller = { tenant: 'acme', subject: 'third' };
      const token = JSON.stringify({ ...caller, scopes: [], grantedAt: clock.now });
      const until = new Date(clock.now + hours * HOUR).toISOString();
      const bounds = { tool: 'pay', requesters: [REQUESTER], accounts, currency: 'EUR', each, limits, until };
      return world.perform('createMandate', { id, ...bounds }, { ...caller, token });
    },
  },
  'end a mandate': {
    weight: 0.5,
    draw: ({ rows }, random) =>
      oneOf(
        random,
        rows.requests.filter(({ kind }) => kind === 'mandate'),
        ({ body }) => ({ task: body.taskId }),
      ),
    async make(world, { task }) {
      const ended = await world.perform('endMandate', { ...about(task), reason: 'We have moved.' });
      if (ended?.granted) world.endings.push({ id: task, at: ++world.tick });
    },
  },
  exposure: {
    weight: 2,
    draw: () => ({}),
    async make(world) {
      const { exposure } = await world.perform('getExposure', { tenant: 'acme' });
      world.exposures.push({ exposure, tick: ++world.tick, at: clock.now, rows: world.rows, terms: world.terms });
    },
  },
};
