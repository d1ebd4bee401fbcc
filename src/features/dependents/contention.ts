const REPAIRS = 20;
const WINDOW_MS = 60_000;
const FIRST_PAUSE_MS = 30_000;
const LONGEST_PAUSE_MS = 600_000;

interface Fight {
  repairs: number[];
  pauseMs: number;
  until: number;
}

/** Notices a copy that another controller keeps changing, and backs off from it for longer and longer. */
export class Contention {
  readonly #fights = new Map<string, Fight>();

  noteRepair(copy: string, now: number): void {
    const fight = this.#fights.get(copy) ?? { repairs: [], pauseMs: 0, until: 0 };
    const resumed = fight.pauseMs > 0 && now < fight.until + WINDOW_MS;
    fight.repairs = [...fight.repairs.filter((time) => time > now - WINDOW_MS), now];
    if (resumed) fight.pauseMs = Math.min(LONGEST_PAUSE_MS, fight.pauseMs * 2);
    else fight.pauseMs = fight.repairs.length >= REPAIRS ? FIRST_PAUSE_MS : 0;
    fight.until = now + fight.pauseMs;
    this.#fights.set(copy, fight);
  }

  pauseLeft(copy: string, now: number): number {
    return Math.max(0, (this.#fights.get(copy)?.until ?? 0) - now);
  }

  startAfresh(): void {
    this.#fights.clear();
  }
}
