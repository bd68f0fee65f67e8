// One activity, chore or command. Each statement, transaction and call to Temporal is a step, before which it can be
// stopped for as long as the simulator likes, or for good. Steps take turns, so that a seed gives one order.
import { clock } from './clock.js';
import { Finding } from './finding.js';

const MOST_STEPS = 400;

export class Process {
  /** Aborts when Temporal has given it up. It runs on all the same, as a worker that was only slow does. */
  controller = new AbortController();
  ended = false;
  /** The sends whose handlers it waits for. */
  hanging = new Set();
  /** By call, what it has left with the witness. */
  claims = {};
  /** By workflow, when it last asked Temporal what had been done to that. */
  askedAbout = {};
  #fuel = 0;
  #steps = 0;
  #turn = Promise.resolve();
  #resume = undefined;
  #rest = () => {};

  constructor(world, label, work) {
    Object.assign(this, { world, label });
    const { database } = world.ledger;
    this.database = {
      sql: (...statement) => this.step(() => database.sql(...statement)),
      transaction: (inside) =>
        this.step(() => {
          // What a claim in this transaction can have known.
          Object.assign(this, { committedAt: ++world.tick, rows: world.rows });
          return database.transaction(inside);
        }),
      // Otherwise a statement that is wrong would be tried for an hour.
      closed: true,
    };
    this.#resume = () =>
      work(this)
        .then(
          (result) => Object.assign(this, { result }),
          (error) => Object.assign(this, { error }),
        )
        .then(() => {
          this.ended = true;
          this.rest();
        });
  }

  step = (work) => {
    const result = this.#turn.then(async () => {
      if (++this.#steps > MOST_STEPS) throw new Finding('a step spins', this.label);
      if (this.#fuel <= 0) await this.pause();
      this.#fuel--;
      return work();
    });
    this.#turn = result.catch(() => {});
    this.restIfHanging();
    return result;
  };

  /** The other sends of a group go on while one hangs, so it rests only once no step follows. */
  async restIfHanging() {
    const turn = this.#turn;
    await turn;
    if (this.hanging.size === 0) return;
    await new Promise(setImmediate);
    if (this.hanging.size > 0 && turn === this.#turn) this.rest();
  }

  stall() {
    this.#fuel = 0;
  }

  pause() {
    return new Promise((resume) => {
      this.#resume = resume;
      this.pausedAt = this.world.tick;
      this.rest();
    });
  }

  rest() {
    this.#rest();
  }

  /** Lets it take so many steps. `cause` is what sets it going, beside the end of any pause. */
  async advance(steps, cause) {
    const resume = this.#resume;
    if (!resume && !cause) return;
    this.#resume = undefined;
    this.#fuel = steps;
    clock.owner = this;
    await new Promise((rest) => {
      this.#rest = rest;
      cause?.();
      resume?.();
    });
    clock.owner = undefined;
  }

  /** Lets a handler return after its timeout, and waits for what the engine then does in the background. */
  async linger(cause) {
    const [turn, fuel] = [this.#turn, this.#fuel];
    [this.#turn, this.#fuel] = [Promise.resolve(), Infinity];
    cause();
    await new Promise(setImmediate);
    await this.#turn;
    [this.#turn, this.#fuel] = [turn, fuel];
  }

  get paused() {
    return this.#resume !== undefined;
  }
}
