import type { Answer } from '../core/answer.ts';
import { groupBy } from '../core/group-by.ts';
import { readStatus } from '../features/status/status.ts';
import type { Row } from '../runtime/report.ts';
import { connect, type ConnectOptions } from './connect.ts';
import { sectionLines, verifiedLines } from './rows.ts';
import { report, type OutputChoice } from './terminal.ts';
import { verifierFor, type VerifyOptions } from './verify.ts';

interface StatusOptions extends ConnectOptions, OutputChoice, VerifyOptions {
  readonly upgradeTo?: string;
}

export async function run(_: string[], options: StatusOptions): Promise<Answer> {
  const [context, verifier] = [await connect(options), await verifierFor(options)];
  const status = await readStatus({ ...context, verifier }, options.upgradeTo);
  const { conclusion, rows, fields, notChecked } = status;
  const verified = verifier?.verifications;
  const isAbsent = context.installation.state === 'absent';
  const wouldChange = isAbsent || options.values !== undefined ? status.wouldChange : [];
  const changes = wouldChange.map((name): Row => ({ health: 'note', state: 'would', name }));
  return report(options, conclusion, {
    json: { safe: conclusion.answer === 'yes', ...fields, verified, wouldChange, notChecked },
    lines: [
      ...[...groupBy(rows, ({ title }) => title)].flatMap(([title, own]) => sectionLines(title, own)),
      ...verifiedLines(verified),
      ...sectionLines(isAbsent ? 'Installing' : 'These values', changes),
      '',
    ],
  });
}
