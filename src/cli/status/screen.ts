/** The report on one screen: what is wrong first, and long lists cut short. `-o json` has everything. */
import { denies, type Finding } from '../../core/findings.ts';
import { GLOBAL_SECRET, namespacedName } from '../../core/names.ts';
import { printable } from '../../core/text.ts';
import type { Report } from './command.ts';
import { colour, findingLines } from '../terminal.ts';

type Tone = 'good' | 'note' | 'bad';

interface Row {
  readonly tone: Tone;
  readonly state: string;
  readonly text: string;
  readonly below?: readonly string[];
}

const MOST_ROWS = 8;
const PAINT = { good: colour.green, note: colour.yellow, bad: colour.red };
const ORDER: Tone[] = ['bad', 'note', 'good'];

function section(title: string, rows: readonly Row[]): string[] {
  const sorted = [...rows].sort((a, b) => ORDER.indexOf(a.tone) - ORDER.indexOf(b.tone));
  const hidden = new Map<string, number>();
  for (const { state } of sorted.slice(MOST_ROWS)) hidden.set(state, (hidden.get(state) ?? 0) + 1);
  const lines = sorted
    .slice(0, MOST_ROWS)
    .flatMap(({ tone, state, text, below = [] }, index) => [
      `${colour.bold((index === 0 ? title : '').padEnd(17))}${PAINT[tone](state.padEnd(12))} ${printable(text)}`.trimEnd(),
      ...below.map((line) => `    ${line}`),
    ]);
  const rest = [...hidden].map(([state, count]) => `${count} ${state}`).join(', ');
  return rest ? [...lines, `${''.padEnd(17)}and ${rest}`] : lines;
}

const judged = (text: string, findings: readonly Finding[]): Row => ({
  ...(findings.some(denies)
    ? { tone: 'bad', state: 'failing' }
    : { tone: findings.length > 0 ? 'note' : 'good', state: 'ok' }),
  text,
  below: findings.flatMap((found) => findingLines(found)),
});

const withNote = (name: string, note?: string) => (note ? `${name}: ${note}` : name);

function webhookRow({
  installed,
  problems,
  readyReplicas = 0,
  replicas = 0,
  certificateExpires,
}: NonNullable<Report['webhook']>): Row {
  if (!installed) return { tone: 'note', state: 'absent', text: 'pullguard is not installed' };
  const facts = [
    `${readyReplicas}/${replicas} replicas ready`,
    ...(certificateExpires ? [`certificate until ${certificateExpires.slice(0, 10)}`] : []),
  ];
  return {
    tone: problems.length > 0 ? 'bad' : 'good',
    state: problems.length > 0 ? 'failing' : 'ok',
    text: [...problems, ...facts].join(', '),
  };
}

function imageServiceRow({ state, reason }: NonNullable<Report['imageService']>): Row {
  const tone = state === 'stale' ? 'bad' : state === 'fresh' ? 'good' : 'note';
  return { tone, state, text: withNote('metal3-image-customization', reason) };
}

function conclusion({ safe, notChecked }: Report): string {
  if (!safe) return colour.red('Not safe to scale or roll out.');
  return notChecked.length > 0
    ? colour.yellow('No fault found, but not everything could be checked.')
    : colour.green('Safe to scale or roll out.');
}

export function statusLines(report: Report, soundStates: readonly string[]): string[] {
  const { pullSecret, imageService, webhook } = report;
  const plain = (state: string, texts: readonly string[]) =>
    texts.map((text): Row => ({ tone: 'note', state, text }));
  return [
    ...section('Pull secret', pullSecret ? [judged(namespacedName(GLOBAL_SECRET), pullSecret.findings)] : []),
    ...section(
      'Dependents',
      report.dependents.map(({ name, state, notes }) => ({
        tone: soundStates.includes(state) ? (notes.length > 0 ? 'note' : 'good') : 'bad',
        state,
        text: withNote(name, notes.join('; ')),
      })),
    ),
    ...section('Image service', imageService ? [imageServiceRow(imageService)] : []),
    ...section(
      'Hosts',
      (imageService?.hostsAtRisk ?? []).map(({ name, advice }, index) => ({
        tone: 'bad',
        state: 'at risk',
        text: withNote(name, 'it began to boot with an old agent credential'),
        below: index === 0 ? [printable(advice)] : [],
      })),
    ),
    ...section(
      'MachineOSConfigs',
      report.machineOSConfigs.map(({ name, roles, findings }) =>
        judged(
          withNote(name, `push ${roles.push}, base pull ${roles.base}, node pull ${roles.node}`),
          findings,
        ),
      ),
    ),
    ...section(
      'Machine pools',
      report.machinePools.map(({ name, state, note }) => ({
        tone: state === 'stale' ? 'bad' : state === 'current' ? 'good' : 'note',
        state,
        text: withNote(name, note),
      })),
    ),
    ...section(
      'Left behind',
      plain(
        'unkept',
        report.leftBehind.map((name) => withNote(name, 'a copy that no dependent asks for; delete it')),
      ),
    ),
    ...section('Webhook', webhook ? [webhookRow(webhook)] : []),
    ...section('Not checked', plain('unknown', report.notChecked)),
    ...section(webhook?.installed ? 'These values' : 'Installing', plain('would', report.wouldChange)),
    '',
    conclusion(report),
  ];
}
