const REPAIRS = 20;
const WINDOW_MS = 60_000;
const FIRST_PAUSE_MS = 30_000;
const LONGEST_PAUSE_MS = 600_000;

interface History {
  repairs: number[];
  pauseMs: number;
  until: number;
}

const CONTENT = '';

/**
 * Notices a copy that someone keeps changing, and backs off from it for longer and longer. Its link to each
 * ServiceAccount is counted apart, so that a fight over a link never keeps the content stale.
 */
export class Contention {
  readonly #copies = new Map<string, Map<string, History>>();

  noteRepair(copy: string, now: number, account = CONTENT): void {
    const histories = this.#copies.get(copy) ?? new Map<string, History>();
    const history = histories.get(account) ?? { repairs: [], pauseMs: 0, until: 0 };
    const resumed = history.pauseMs > 0 && now < history.until + WINDOW_MS;
    history.repairs = [...history.repairs.filter((time) => time > now - WINDOW_MS), now];
    if (resumed) history.pauseMs = Math.min(LONGEST_PAUSE_MS, history.pauseMs * 2);
    else history.pauseMs = history.repairs.length >= REPAIRS ? FIRST_PAUSE_MS : 0;
    history.until = now + history.pauseMs;
    this.#copies.set(copy, histories.set(account, history));
  }

  pauseLeft(copy: string, now: number, account = CONTENT): number {
    return Math.max(0, (this.#copies.get(copy)?.get(account)?.until ?? 0) - now);
  }

  forget(copy: string): void {
    this.#copies.delete(copy);
  }

  startAfresh(): void {
    this.#copies.clear();
  }
}
