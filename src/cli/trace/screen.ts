import { plural, someOf } from '../../core/text.ts';
import type { Holder } from '../../features/rotation/trace/holder.ts';
import { holdersIn, type Trace } from '../../features/rotation/trace/trace.ts';
import type { StatusRow } from '../../runtime/status.ts';
import { answerLine, sectionLines } from '../rows.ts';
import type { Conclusion } from '../status/report.ts';

const OUTSIDE = 'pullguard sees only this cluster, and not what a running process has already read.';
const MOST_HOLDERS = 20;

export function conclusionOf(trace: Trace): Conclusion {
  const [holding, unseen] = [holdersIn(trace, 'failing'), holdersIn(trace, 'unknown')];
  const keys = (names: readonly string[]) => someOf([...new Set(names)], 5);
  if (trace.retired.length === 0) {
    return { answer: 'no', reason: 'Nothing to revoke: the source still has every credential in the file' };
  }
  if (holding.length > 0) {
    const held = keys(holding.flatMap(({ credentials }) => credentials));
    return {
      answer: 'no',
      reason: `Do not revoke yet: the old credential for ${held} is still in ${plural(holding.length, 'place')}`,
    };
  }
  if (unseen.length > 0) {
    return {
      answer: 'cannot tell',
      reason: `Cannot tell: ${someOf(
        unseen.map(({ name, detail = '' }) => `${name} (${detail})`),
        1,
      )}`,
    };
  }
  return { answer: 'yes', reason: `It is safe to revoke the old credential for ${keys(trace.retired)}` };
}

export function traceJson(trace: Trace) {
  const { answer, reason } = conclusionOf(trace);
  return {
    safeToRevoke: answer === 'yes',
    answer,
    reason,
    retired: trace.retired,
    current: trace.current,
    holders: holdersIn(trace, 'failing'),
    notes: holdersIn(trace, 'note'),
    notChecked: holdersIn(trace, 'unknown'),
    limits: OUTSIDE,
  };
}

export function traceLines(trace: Trace): string[] {
  const { answer, reason } = conclusionOf(trace);
  const withKeys = (holder: Holder): StatusRow => {
    const keys =
      trace.retired.length > 1 && holder.credentials.length > 0
        ? `for ${someOf(holder.credentials, 3)}`
        : undefined;
    return { ...holder, detail: [keys, holder.detail].filter(Boolean).join('; ') };
  };
  return [
    ...sectionLines(
      'In the file',
      [
        ...trace.retired.map((name): StatusRow => ({ health: 'note', state: 'replaced', name })),
        ...trace.current.map((name): StatusRow => ({
          health: 'ok',
          state: 'current',
          name,
          detail: 'still in use, so do not revoke it',
        })),
      ],
      Infinity,
    ),
    ...trace.places.flatMap(({ title, holders }) => sectionLines(title, holders.map(withKeys), MOST_HOLDERS)),
    '',
    OUTSIDE,
    answerLine(answer, `${reason}.`),
  ];
}
