import { setTimeout as sleep } from 'node:timers/promises';
import { orThrow, tryRead, Unreadable, type Fact } from '../../core/fact.ts';
import type { CommandContext } from '../../runtime/command.ts';
import { holdersIn, traceCredentials, type Trace, type TraceRequest } from './trace.ts';

const SHORTEST_PAUSE_MS = 1000;
/** An API server that is restarting is no reason to give up. */
const MOST_FAILURES = 30;
/** A whole search is too heavy to repeat that often. */
const WHOLE_SEARCH_FAILURE = 10;

const isHeld = (trace: Trace) => holdersIn(trace, 'failing').length > 0;

/** Goes on from one trace with another after each pause, until nothing holds the old credentials or the time is up. */
export async function* tracesUntilClear(
  first: Trace,
  context: CommandContext,
  request: TraceRequest,
  deadline: number,
): AsyncGenerator<Trace> {
  let again = request;
  const unseenAtFirst = holdersIn(first, 'unknown').length;
  const isBlind = (next: Fact<Trace>) =>
    next instanceof Unreadable || holdersIn(next, 'unknown').length > unseenAtFirst;
  let trace = first;
  let failures = 0;
  let pauseMs = SHORTEST_PAUSE_MS;
  while (isHeld(trace) && performance.now() < deadline) {
    // The rotation may be yet to come, as when a controller writes the source.
    if (!again.expected && trace.retired.length > 0) again = { ...again, expected: trace.retired };
    await sleep(Math.min(pauseMs, deadline - performance.now()));
    const started = performance.now();
    const suspects = holdersIn(trace, 'failing').flatMap(({ suspect }) => suspect ?? []);
    const quick = await tryRead(traceCredentials(context, { ...again, suspects }));
    // A large cluster is asked less often.
    pauseMs = Math.max(SHORTEST_PAUSE_MS, 3 * (performance.now() - started));
    if (isBlind(quick) && ++failures < MOST_FAILURES) continue;
    // Only a whole search ends the wait, since a copy may have been made meanwhile.
    const next =
      !(quick instanceof Unreadable) && isHeld(quick)
        ? quick
        : await tryRead(traceCredentials(context, again));
    failures = isBlind(next) ? failures + WHOLE_SEARCH_FAILURE : 0;
    if (failures === 0 || failures >= MOST_FAILURES) yield (trace = orThrow(next));
  }
}
