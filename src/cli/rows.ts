/** The lines that several commands print. What is wrong comes first, and long lists are cut: `-o json` has everything. */
import type { Health } from '../core/answer.ts';
import type { RegistryChanges } from '../core/credentials/changes.ts';
import { denies, headlineOf, remediesOf, type Finding } from '../core/findings.ts';
import { splitFix } from '../core/fixes/fix.ts';
import { groupBy } from '../core/group-by.ts';
import { someOf } from '../core/text.ts';
import type { Impact } from '../features/preview/preview.ts';
import { describeAction, succeeded, type Verification } from '../features/verify/verifier.ts';
import type { Row } from '../runtime/report.ts';
import { labelled, tint, type Colour, type Line } from './terminal.ts';

const MOST_ROWS = 8;
const MOST_NAMED = 10;
const TITLE_WIDTH = 17;
const COLOURS: Record<Health, Colour> = { failing: 'red', unknown: 'yellow', note: 'yellow', ok: 'green' };
const ORDER = Object.keys(COLOURS);

export function fixLine(label: string, fix: string): Line {
  const { advice, command } = splitFix(fix);
  return { label: [tint('dim', label)], text: advice ? [tint('dim', advice)] : [], command };
}

export function findingLines(found: Finding, { indent = '', where = '', failing = 'denied' } = {}): Line[] {
  const severity = denies(found) ? tint('red', failing) : tint('yellow', 'warning');
  return [
    { label: [indent], text: [where, severity, ` ${headlineOf(found)}`] },
    ...remediesOf(found).map(([label, fix]) => fixLine(`${indent}  ${label}`, fix)),
  ];
}

function rowLines({ health, state, name, detail, findings = [], fix }: Row, title: string): Line[] {
  const label = [tint('bold', title.padEnd(TITLE_WIDTH)), tint(COLOURS[health], state.padEnd(12)), ' '];
  return [
    { label, text: [detail ? `${name}: ${detail}` : name] },
    ...findings.flatMap((found) => findingLines(found, { indent: '    ' })),
    ...(fix ? [fixLine('    fix: ', fix)] : []),
  ];
}

export function sectionLines(title: string, rows: readonly Row[], most = MOST_ROWS): Line[] {
  const sorted = rows.toSorted((a, b) => ORDER.indexOf(a.health) - ORDER.indexOf(b.health));
  const lines = sorted.slice(0, most).flatMap((row, index) => rowLines(row, index === 0 ? title : ''));
  const rest = [...groupBy(sorted.slice(most), ({ state }) => state)].map(
    ([state, { length }]) => `${length} ${state}`,
  );
  return rest.length > 0 ? [...lines, labelled(' '.repeat(TITLE_WIDTH), `and ${rest.join(', ')}`)] : lines;
}

/** Those that failed are findings. */
export function verifiedLines(verifications: readonly Verification[] = []): Line[] {
  const rows = verifications.filter(succeeded).map((each): Row => {
    const { verdict: state, secret = '' } = each;
    const detail = state === 'open' ? 'no credential is needed, so none was tried' : `with secret ${secret}`;
    return { health: 'ok', state, name: describeAction(each), detail };
  });
  return sectionLines('Verified', rows, Infinity);
}

const describeKeys = (changes: RegistryChanges): string[] =>
  Object.entries(changes).flatMap(([verb, keys]) => (keys.length > 0 ? [`${verb} ${someOf(keys, 50)}`] : []));

export const keyLines = (registries: RegistryChanges): Line[] =>
  describeKeys(registries).map((keys) => labelled('keys ', keys));

export function impactLines(impact: Impact): Line[] {
  const { whyIdle, registries, dependents, stuck, nodeCredentials, restarts } = impact;
  const lists = {
    'would change': dependents.map((name) => `secret ${name}`),
    'would not change': stuck.map(({ name, reason }) => `secret ${name}: ${reason}`),
    'would deliver to the nodes': nodeCredentials ? [describeKeys(nodeCredentials).join('; ')] : [],
    'would restart': restarts.map(({ workload, when }) => `${workload}, ${when}`),
  };
  const effects = Object.entries(lists).flatMap(([label, items]) => {
    const rest = items.length > MOST_NAMED ? [`${items.length - MOST_NAMED} more, which -o json lists`] : [];
    return [...items.slice(0, MOST_NAMED), ...rest].map((item) => labelled(`${label}: `, item));
  });
  if (effects.length === 0) {
    return [...keyLines(registries), 'No dependent would change, and nothing would restart.'];
  }
  const caveat = whyIdle ? [`pullguard ${whyIdle}, so none of the following would happen by itself.`] : [];
  return [...keyLines(registries), ...caveat, ...effects];
}
