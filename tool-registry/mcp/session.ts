import { setTimeout as sleep } from 'node:timers/promises';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js';
import { ErrorCode, McpError, type Request, ResultSchema } from '@modelcontextprotocol/sdk/types.js';
import { TurnedAway } from './transport.js';

const HANDSHAKE_MS = 30_000;
const PING_MS = 10_000;
const GOODBYE_MS = 1000;

/** One handshake with a server, and the requests made under it. */
export class Session {
  readonly opened: Promise<void>;
  private readonly client = new Client({ name: 'countersign', version: '1' });
  private readonly inFlight = new Set<Promise<unknown>>();
  private closing: Promise<void> | undefined;

  constructor(private readonly transport: Transport) {
    this.opened = this.client.connect(transport, { timeout: HANDSHAKE_MS });
  }

  /** The SDK's typed calls would refuse a whole list over one odd tool, so callers check the result themselves. */
  async request(request: Request, options: { timeout: number; signal?: AbortSignal }): Promise<unknown> {
    const answer = this.client.request(request, ResultSchema, options);
    this.inFlight.add(answer);
    return answer.finally(() => this.inFlight.delete(answer));
  }

  /** Throws when the server is there but turns us away, since a new session would fare no better. */
  async isAlive(): Promise<boolean> {
    try {
      await this.request({ method: 'ping' }, { timeout: PING_MS });
      return true;
    } catch (error) {
      if (error instanceof TurnedAway && error.status !== 404) throw error;
      return error instanceof McpError && error.code === ErrorCode.MethodNotFound;
    }
  }

  /** A server may only be busy, and closing under its mutations would make their outcomes unknown. */
  async closeWhenIdle(): Promise<void> {
    while (this.inFlight.size > 0) await Promise.allSettled(this.inFlight);
    await this.close();
  }

  close(): Promise<void> {
    this.closing ??= this.sayGoodbye().then(() => this.client.close());
    return this.closing;
  }

  private async sayGoodbye(): Promise<void> {
    if (!(this.transport instanceof StreamableHTTPClientTransport)) return;
    // A courtesy: a server that misses it expires the session itself.
    await Promise.race([this.transport.terminateSession().catch(() => {}), sleep(GOODBYE_MS, null, { ref: false })]);
  }
}
