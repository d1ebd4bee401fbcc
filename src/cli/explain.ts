import type { Answer } from '../core/answer.ts';
import { formatImage, parseImage } from '../core/images.ts';
import { explainImage, type Step } from '../features/explain/explain.ts';
import type { KeyIn } from '../features/explain/keys.ts';
import { connect, type ConnectOptions } from './connect.ts';
import { labelled, report, type Line, type OutputChoice } from './terminal.ts';
import { verifierFor, type VerifyOptions } from './verify.ts';

interface ExplainOptions extends ConnectOptions, OutputChoice, VerifyOptions {
  readonly pool?: string;
}

const STATES = {
  credential: 'has a credential',
  anonymous: 'is in anonymousRegistries',
  'built in': 'has a credential from the Machine Config Operator',
  expired: 'has only an expired token',
  none: 'has no credential',
};

function stepLines(step: Step, index: number): Line[] {
  const { repository, isMirror, state, winner, shadowed, nearMisses, verified } = step;
  const detail = (label: string, text: string) => labelled(`     ${label.padEnd(11)}`, text);
  const keyText = ({ key, secret }: KeyIn) => `the key "${key}" of secret ${secret}`;
  return [
    labelled(`${index + 1}. `, `${isMirror ? 'mirror' : 'source'} ${repository} ${STATES[state]}`),
    ...(winner ? [detail('uses', keyText(winner))] : []),
    ...shadowed.map((each) => detail('shadows', keyText(each))),
    ...nearMisses.map((reason) => detail('near miss', reason)),
    ...(verified ? [detail('registry', [verified.verdict, verified.reason].filter(Boolean).join(': '))] : []),
  ];
}

export async function run([reference = '']: string[], options: ExplainOptions): Promise<Answer> {
  const image = parseImage(reference.replace(/^docker:\/\//, ''));
  if (!image) {
    throw new Error(
      'that is not an image: write host[:port]/path:tag or host[:port]/path@digest, with a lower-case path',
    );
  }
  const context = { ...(await connect(options)), verifier: await verifierFor(options) };
  const { conclusion, steps, notes } = await explainImage(image, options.pool, context);
  return report(options, conclusion, {
    json: { image: formatImage(image), endpoints: steps, notes },
    lines: [
      formatImage(image),
      ...steps.flatMap(stepLines),
      ...notes.map((note) => labelled('note: ', note)),
      '',
    ],
  });
}
