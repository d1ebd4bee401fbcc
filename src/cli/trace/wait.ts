/** Traces again and again, until nothing holds the old credentials. */
import { setTimeout as sleep } from 'node:timers/promises';
import { Unreadable } from '../../core/fact.ts';
import type { Ref } from '../../core/names.ts';
import { printable, shorten, someOf } from '../../core/text.ts';
import type { Holder } from '../../features/rotation/trace/holder.ts';
import { holdersIn, type Trace } from '../../features/rotation/trace/trace.ts';
import { tryRead } from '../../runtime/facts.ts';
import { withProgress } from '../terminal.ts';

const SHORTEST_PAUSE_MS = 1000;
/** An API server that is restarting is no reason to give up. */
const MOST_FAILURES = 30;

/** Reads only these secrets, or else all of them. */
export type Look = (suspects?: readonly Ref[]) => Promise<Trace>;

function suspectsIn(trace: Trace): Ref[] {
  return holdersIn(trace, 'failing')
    .filter(({ kind }) => kind === 'Secret')
    .map(({ name }) => ({
      namespace: name.slice(0, name.indexOf('/')),
      name: name.slice(name.indexOf('/') + 1),
    }));
}

const describe = ({ name, state, secondsLeft }: Holder) =>
  `${name} (${secondsLeft === undefined ? state : `${secondsLeft} s`})`;

function changesBetween(before: Trace, after: Trace): string[] {
  const statesIn = (trace: Trace) =>
    new Map(holdersIn(trace, 'failing').map((holder) => [holder.name, holder]));
  const [old, current] = [statesIn(before), statesIn(after)];
  const isNews = (holder: Holder) =>
    holder.state !== old.get(holder.name)?.state ||
    holder.nodes?.length !== old.get(holder.name)?.nodes?.length;
  return [
    ...[...old.keys()].filter((name) => !current.has(name)).map((name) => `clear    ${name}`),
    ...[...current.values()]
      .filter(isNews)
      .map(({ name, state, detail }) => `waiting  ${name}: ${[state, detail].filter(Boolean).join(', ')}`),
  ];
}

export async function waitUntilClear(
  first: Trace,
  look: Look,
  say: (lines: string[]) => void,
): Promise<Trace> {
  let [trace, failures, pauseMs] = [first, 0, SHORTEST_PAUSE_MS];
  while (holdersIn(trace, 'failing').length > 0) {
    const last = trace;
    const next = await withProgress(async (progress) => {
      progress(
        shorten(
          `Waiting for ${someOf(holdersIn(last, 'failing').map(describe), 2)}`,
          (process.stderr.columns || 80) - 4,
        ),
      );
      await sleep(pauseMs);
      const started = performance.now();
      const seen = await tryRead(look(suspectsIn(last)));
      // A large cluster is asked less often.
      pauseMs = Math.max(SHORTEST_PAUSE_MS, 3 * (performance.now() - started));
      // The answer rests on every secret, since one may have been made meanwhile.
      return seen instanceof Unreadable || holdersIn(seen, 'failing').length > 0 ? seen : tryRead(look());
    });
    const isBlind =
      next instanceof Unreadable || holdersIn(next, 'unknown').length > holdersIn(first, 'unknown').length;
    if (isBlind && ++failures < MOST_FAILURES) continue;
    if (next instanceof Unreadable) throw next;
    if (!isBlind) failures = 0;
    const time = new Date().toISOString().slice(11, 19);
    say(changesBetween(last, next).map((change) => printable(`${time}  ${change}`)));
    trace = next;
  }
  return trace;
}
