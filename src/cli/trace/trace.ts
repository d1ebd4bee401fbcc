import { setFlagsFromString } from 'node:v8';
import type { Answer } from '../../core/answer.ts';
import { readCredentialsOf } from '../../features/trace/by-user.ts';
import { parseIgnore } from '../../features/trace/ignore.ts';
import { askAboutRevocation, REVOCATION_HEALTH, withRevocations } from '../../features/trace/revocation.ts';
import { concludeTrace, type Trace } from '../../features/trace/trace.ts';
import { Verifier } from '../../features/verify/verifier.ts';
import { readOldFile } from '../../input/auth-file.ts';
import { readPassword } from '../../input/password.ts';
import { connect, connectAnywhere } from '../connect.ts';
import { sectionLines } from '../rows.ts';
import { report, warn } from '../terminal.ts';
import { verifierFor, type VerifyOptions } from '../verify.ts';
import { followTrace } from './follow.ts';
import { copiesCommand, traceJson, traceLines, type TraceOptions } from './lines.ts';

interface Options extends TraceOptions, VerifyOptions {
  readonly passwordStdin?: boolean;
  readonly user?: string;
}

async function verifiedRows(trace: Trace, verifier: Verifier | undefined) {
  const isAsked = verifier && !trace.reverted && trace.retired.length > 0;
  const verified = isAsked ? await askAboutRevocation(trace.retired, verifier) : undefined;
  const rows = (verified ?? []).map(({ key, verdict, reason }) => ({
    health: REVOCATION_HEALTH[verdict],
    state: verdict,
    name: key,
    detail: reason,
  }));
  return { verified, rows };
}

export async function run([path]: string[], options: Options): Promise<Answer> {
  // A search keeps little, so with the usual growth its small heap would be collected all the time.
  setFlagsFromString('--heap-growing-percent=150');
  const { passwordStdin, user, secret } = options;
  if ((path === undefined) === (!passwordStdin && user === undefined)) {
    throw new Error('give either the old auth file, or --password-stdin or --user');
  }
  const ignore = options.ignore?.map(parseIgnore);
  const given = path === undefined ? passwordStdin && (await readPassword(user)) : await readOldFile(path);
  const verifier = await verifierFor(options);
  const context = await (path === undefined || secret ? connectAnywhere : connect)(options);
  warn(context.notChecked.map((what) => `not checked: ${what}`));
  const old = given || (await readCredentialsOf(user ?? '', context.api));
  if (Array.isArray(old) && old.length === 0) {
    const reason =
      'Cannot tell: no auth file in any Secret has a login of that user, and other places can be searched only for its password. Use --password-stdin.';
    return report(
      options,
      { answer: 'cannot tell', reason },
      { lines: [], json: { safeToRevoke: false, holders: [] } },
    );
  }

  const trace = await followTrace(context, { old, secret, ignore }, options, path);
  const { verified, rows } = await verifiedRows(trace, verifier);
  const conclusion = verified ? withRevocations(concludeTrace(trace), verified) : concludeTrace(trace);
  const replaceCopies = copiesCommand(trace, path, options);
  return report(options, conclusion, {
    json: { ...traceJson(trace, replaceCopies), ...conclusion, verified },
    lines: traceLines(trace, replaceCopies).toSpliced(-2, 0, ...sectionLines('Registries', rows, Infinity)),
  });
}
