import { z } from 'zod';
import { Busy, type Digest, hookNameOf } from '../config/hooks.js';
import { linkTo, type Screen } from '../protocol/links.js';
import { checked } from '../tool-registry/checking.js';
import { type Bulletin, bulletinOf, placingOf } from './bulletins.js';
import { httpUrl, postJson } from './webhook.js';

export interface SlackOptions {
  /** The URL of an incoming webhook, which is a secret. */
  url: string;
  /** Where the inbox's page is served. */
  inbox: string;
  /** By default the channel hears of every tenant. */
  tenants?: string[];
}

/** Slack takes 3,000 characters in a block, and has been seen to refuse about 13,000 in a message. */
const LINE_CHARS = 800;
const INBOX_CHARS = 250;
const LONGEST_WAIT_S = 3600;

const shape = z.strictObject({
  url: httpUrl,
  inbox: httpUrl.refine(({ href }) => href.length <= INBOX_CHARS, `it is longer than ${INBOX_CHARS} characters`),
  tenants: z.array(z.string()).min(1, 'name a tenant, or leave this out to hear of all').optional(),
});

const LINK_WORDS: Record<Screen['name'], string> = {
  inbox: 'Open the inbox',
  request: 'Open the request',
  run: 'Open the run',
  upcoming: 'Open the payments',
  controls: 'Open the controls',
  enrol: 'Enrol',
};

/** Mentions and links are made of these three characters, which are all that Slack decodes. */
const escaped = (text: string): string => text.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;');

/**
 * A stranger's text goes as `plain_text`, since `mrkdwn` has no way to escape its formatting, and turns a bare URL into
 * a link.
 */
function plain(line: string): object {
  const whole = escaped(line);
  const cut = whole.slice(0, LINE_CHARS).replace(/&\w*$|[\ud800-\udbff]$/, '');
  return { type: 'section', text: { type: 'plain_text', text: cut === whole ? whole : `${cut}…`, emoji: false } };
}

/** Slack formats this text, so it must hold only our own words. */
const formatted = (text: string): object => ({ type: 'section', text: { type: 'mrkdwn', text, verbatim: true } });

/** Slack shows this time in each reader's time zone. */
const dated = (time: string): string =>
  `<!date^${Math.floor(Date.parse(time) / 1000)}^{date_short_pretty} at {time}|${time}>`;

function payloadOf({ headline, lines, deadline, screen }: Bulletin, inbox: URL): object {
  const link = `<${escaped(linkTo(inbox.href, screen)).replaceAll('|', '%7C')}|${LINK_WORDS[screen.name]}>`;
  return {
    // What a phone's notification shows.
    text: headline,
    blocks: [
      formatted(`*${headline}*`),
      ...lines.map(plain),
      formatted(deadline ? `${link} · Deadline: ${dated(deadline)}` : link),
    ],
    unfurl_links: false,
    unfurl_media: false,
  };
}

/** Slack names an error in one word. Any other answer may be a proxy's, and may quote the URL. */
async function errorIn(response: Response): Promise<string> {
  const reader = response.body?.getReader();
  const start = await reader?.read().catch(() => undefined);
  await reader?.cancel().catch(() => {});
  const word = new TextDecoder().decode(start?.value);
  return /^[a-z]+(_[a-z]+){1,5}$/.test(word) ? ` (${word})` : '';
}

/** A `notify` hook that posts what needs a person to a Slack channel, summed up, with a link to its screen. */
export function slack(options: SlackOptions): Digest {
  const { url, inbox, tenants } = checked('The Slack hook', shape, options);
  const hears = (tenant: string): boolean => !tenants || tenant === '*' || tenants.includes(tenant);
  return {
    hookName: hookNameOf('slack', url.href),
    place: (event) => (hears(event.tenant) ? placingOf(event) : undefined),
    async post(events, { signal }) {
      const bulletin = bulletinOf(events.filter(({ tenant }) => hears(tenant)));
      if (!bulletin) return;
      const response = await postJson('Slack', url, { body: JSON.stringify(payloadOf(bulletin, inbox)), signal });
      const problem = `Slack answered ${response.status}${await errorIn(response)}.`;
      if (response.ok) return;
      if (response.status !== 429) throw new Error(problem);
      throw new Busy(problem, Math.min(Number(response.headers.get('retry-after')) || 60, LONGEST_WAIT_S) * 1000);
    },
  };
}
