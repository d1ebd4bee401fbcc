import { loginOf, parseAuthFile, Unparseable, type Entries } from '../../core/credentials/auth-file.ts';
import { holdersIn, traceCredentials, type Trace } from '../../features/rotation/trace/trace.ts';
import { displayName, readText } from '../../input/documents.ts';
import { readStateOrBlank } from '../../runtime/state.ts';
import type { Answer } from '../exit.ts';
import { withSession, type Session, type SessionOptions } from '../session.ts';
import { printJson, printLines, printToStderr, withProgress, type OutputChoice } from '../terminal.ts';
import { conclusionOf, traceJson, traceLines } from './screen.ts';
import { waitUntilClear, type Look } from './wait.ts';

export interface TraceOptions extends SessionOptions, OutputChoice {
  readonly wait?: boolean;
}

/** Shows all but the last trace, which it returns. */
export async function followTrace(
  old: Entries,
  session: Session,
  { wait, output }: TraceOptions,
): Promise<Trace> {
  const { api, namespace } = session;
  const look: Look = (suspects) => {
    const facts = api.live();
    return traceCredentials(old, {
      ...session,
      facts,
      suspects,
      scan: api.scan.bind(api),
      now: () => api.serverTime(),
      readState: () => readStateOrBlank(facts, namespace),
    });
  };
  const first = await withProgress((progress) => {
    progress('Searching the cluster');
    return look();
  });
  if (!wait || holdersIn(first, 'failing').length === 0) return first;

  const say = output === 'json' ? printToStderr : printLines;
  say([...traceLines(first), '']);
  const last = await waitUntilClear(first, look, say);
  say(['']);
  return last;
}

export async function trace(path: string, options: TraceOptions): Promise<Answer> {
  const file = parseAuthFile(await readText(path));
  if (file instanceof Unparseable) {
    throw new Error(`${displayName(path)}: it is not an auth file: ${file.message}`);
  }
  if (![...file.entries.values()].some(loginOf)) {
    throw new Error(`${displayName(path)}: it holds no credential`);
  }

  const found = await withSession(options, (session) => followTrace(file.entries, session, options));
  if (options.output === 'json') printJson(traceJson(found));
  else printLines(traceLines(found));
  return conclusionOf(found).answer;
}
