import { setTimeout as sleep } from 'node:timers/promises';
import type { Entries } from '../../core/credentials/auth-file.ts';
import { orThrow, tryRead, Unreadable } from '../../core/fact.ts';
import { parseRef, type Ref } from '../../core/names.ts';
import type { CommandContext } from '../../runtime/command.ts';
import { holdersIn, traceCredentials, type Trace } from './trace.ts';

const SHORTEST_PAUSE_MS = 1000;
/** An API server that is restarting is no reason to give up. */
const MOST_FAILURES = 30;

const suspectsIn = (trace: Trace): Ref[] =>
  holdersIn(trace, 'failing').flatMap(({ kind, name }) => (kind === 'Secret' ? parseRef(name) : []));

/** Goes on from one trace with another after each pause, until nothing holds the old credentials. */
export async function* tracesUntilClear(
  trace: Trace,
  old: Entries,
  context: CommandContext,
): AsyncGenerator<Trace> {
  const isHeld = (trace: Trace) => holdersIn(trace, 'failing').length > 0;
  const unseenAtFirst = holdersIn(trace, 'unknown').length;
  for (let [failures, pauseMs] = [0, SHORTEST_PAUSE_MS]; isHeld(trace);) {
    await sleep(pauseMs);
    const started = performance.now();
    let next = await tryRead(traceCredentials(old, context, suspectsIn(trace)));
    // A large cluster is asked less often.
    pauseMs = Math.max(SHORTEST_PAUSE_MS, 3 * (performance.now() - started));
    // The answer rests on every secret, since one may have been made meanwhile.
    if (!(next instanceof Unreadable) && !isHeld(next)) next = await tryRead(traceCredentials(old, context));

    const isBlind = next instanceof Unreadable || holdersIn(next, 'unknown').length > unseenAtFirst;
    failures = isBlind ? failures + 1 : 0;
    if (!isBlind || failures >= MOST_FAILURES) yield (trace = orThrow(next));
  }
}
