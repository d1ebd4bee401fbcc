import { CATCH_UP_MS, type Cluster } from '../../runtime/cluster.ts';
import { secrets } from '../../runtime/resources.ts';
import { PendingWrites } from './core/pending-write.ts';

/** Fewer events cost less than a new watch. */
const BURST = 16;
/** A fan-out is over by then, and its stamps still hold. */
const LONGEST_PAUSE_MS = 3000;

/**
 * Each write of a fan-out comes back to every replica as an event, which slows the fan-out and asks for nothing
 * until the source is stored. So a selector's watch is paused until then. That happens once for each version of the
 * source, so forged stamps cannot hold a watch back.
 */
export class WatchPause {
  readonly #heard = new Map<string, number>();
  readonly #resumes: (() => void)[] = [];

  constructor(
    private readonly cluster: Cluster,
    private readonly pendingWrites: PendingWrites,
  ) {}

  /** A copy of this name was written by a fan-out that is not stored yet. */
  heard(name: string, stamp: string): void {
    const count = (this.#heard.get(name) ?? 0) + 1;
    this.#heard.set(name, count);
    if (count === BURST) {
      this.pendingWrites.hideAfter(stamp, performance.now(), LONGEST_PAUSE_MS + CATCH_UP_MS);
      this.#resumes.push(this.cluster.pause({ resource: secrets, name }, LONGEST_PAUSE_MS));
    }
  }

  sourceChanged(): void {
    this.#heard.clear();
    for (const resume of this.#resumes.splice(0)) resume();
  }
}
