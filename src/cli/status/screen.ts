import { answerLine, sectionLines } from '../rows.ts';
import { verifiedLines } from '../verified.ts';
import type { StatusReport } from './command.ts';

const HEADLINE = {
  yes: 'Safe to scale or roll out',
  no: 'Not safe to scale or roll out',
  'cannot tell': 'Cannot tell whether it is safe to scale or roll out',
};

export const statusLines = ({
  sections,
  verified,
  isInstalled,
  wouldChange,
  answer,
  reason,
}: StatusReport): string[] => [
  ...sections.flatMap(({ title, rows }) => sectionLines(title, rows)),
  ...verifiedLines(verified),
  ...sectionLines(
    isInstalled ? 'These values' : 'Installing',
    wouldChange.map((name) => ({ health: 'note', state: 'would', name })),
  ),
  '',
  answerLine(answer, `${HEADLINE[answer]}. ${reason}.`),
];
