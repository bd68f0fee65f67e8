import { messageOf, redact } from '../../protocol/errors.js';
import type { Logger } from '../../protocol/log.js';
import { excerpt } from '../../protocol/text.js';
import { type HttpHeaders, type McpServer, texts } from './server.js';
import { Session } from './session.js';
import { createTransport } from './transport.js';

const LINE_CHARS = 2000;
const SHORTEST_SECRET_IN_PATH = 8;
/** A slow call may quote a token that has since been renewed. */
const HEADER_VALUES_REMEMBERED = 256;

function secretsOf(server: McpServer): string[] {
  if (!('url' in server)) return Object.values(server.env ?? {});
  const { pathname, search, searchParams } = new URL(server.url);
  return [
    ...pathname.split('/').filter((segment) => segment.length >= SHORTEST_SECRET_IN_PATH),
    ...search.slice(1).split('&'),
    ...searchParams.values(),
  ];
}

/** The way to one server, which outlives its sessions. */
export class Connection {
  private readonly sessions = new Set<Session>();
  private current: Session | undefined;
  private headers: HttpHeaders = {};
  private headerValues: string[] = [];
  private closed = false;

  constructor(
    readonly server: McpServer,
    readonly log: Logger,
  ) {}

  /**
   * A session whose server has just answered. Finding a dead server here, before a mutation is sent,
   * is what keeps a restart or an outage from becoming an unknown outcome.
   */
  async ready(): Promise<Session> {
    await this.renewHeaders();
    const last = this.current;
    if (last) {
      await last.opened;
      // Another call may retire the session while this one waits for its ping.
      if ((await last.isAlive()) && this.current === last) return last;
      this.retire(last);
    }
    if (this.closed) throw new Error('the connection is closed');
    this.current ??= this.open();
    const session = this.current;
    await session.opened;
    return session;
  }

  redact(text: string): string {
    return redact(text, [...secretsOf(this.server), ...this.headerValues]);
  }

  /** One line with no secret in it. `fetch` keeps the real reason in its error's cause. */
  explain(error: unknown): string {
    const causes = error instanceof Error && error.cause ? [error, error.cause] : [error];
    return excerpt(this.redact(causes.map(messageOf).join(': ')), LINE_CHARS);
  }

  async close(): Promise<void> {
    this.closed = true;
    this.current = undefined;
    await Promise.all([...this.sessions].map((session) => session.close()));
  }

  /**
   * Headers are renewed before a call and not while it is sent, so that a token service that fails or hangs leaves
   * nothing in doubt.
   */
  private async renewHeaders(): Promise<void> {
    const given = 'url' in this.server ? this.server.headers : undefined;
    const { success, data: headers = {} } = texts.safeParse(typeof given === 'function' ? await given() : given);
    if (!success) throw new Error('its headers function must give an object of strings');
    this.headers = headers;
    this.headerValues = [...new Set([...Object.values(headers), ...this.headerValues])].slice(
      0,
      HEADER_VALUES_REMEMBERED,
    );
  }

  private open(): Session {
    const onStderr = (line: string): void =>
      this.log.info(
        { server: this.server.name, line: excerpt(this.redact(line), LINE_CHARS) },
        'An MCP server wrote to stderr',
      );
    const session = new Session(() => createTransport(this.server, () => this.headers, onStderr));
    this.sessions.add(session);
    session.opened.catch(() => this.retire(session));
    return session;
  }

  private retire(session: Session): void {
    if (this.current === session) this.current = undefined;
    void session.closeWhenIdle().then(() => this.sessions.delete(session));
  }
}
