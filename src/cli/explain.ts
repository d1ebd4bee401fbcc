import type { Answer } from '../core/answer.ts';
import { formatImage, parseImage } from '../core/images.ts';
import { namespacedName } from '../core/names.ts';
import { someOf } from '../core/text.ts';
import { explainImage, type Step } from '../features/explain/explain.ts';
import type { KeyIn } from '../features/explain/keys.ts';
import { explainPod, type ImageReport } from '../features/explain/pod.ts';
import { loadContext } from '../kubernetes/kubeconfig.ts';
import { connect, connectAnywhere, type ConnectOptions } from './connect.ts';
import { findingLines } from './rows.ts';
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

function imageLines({ image, containers, state, message, tries, notes, findings }: ImageReport): Line[] {
  return [
    `${image}, for ${someOf(containers, 5)}: ${state}`,
    ...(message ? [labelled('kubelet: ', message)] : []),
    ...tries.flatMap(stepLines),
    ...notes.map((note) => labelled('note: ', note)),
    ...findings.flatMap((found) => findingLines(found, { failing: 'problem' })),
    '',
  ];
}

async function runForPod(name: string, options: ExplainOptions): Promise<Answer> {
  if (options.pool !== undefined) throw new Error('--pool is for an image, and not for a pod');
  // Here --namespace is the pod's, and not where pullguard is.
  const context = {
    ...(await connectAnywhere({ ...options, namespace: undefined })),
    verifier: await verifierFor(options),
  };
  const ref = { namespace: options.namespace ?? loadContext(options).namespace ?? 'default', name };
  const { conclusion, images, notes } = await explainPod(ref, context);
  return report(options, conclusion, {
    json: { pod: namespacedName(ref), recreate: images.some(({ recreate }) => recreate), images, notes },
    lines: [...images.flatMap(imageLines), ...notes.map((note) => labelled('note: ', note)), ''],
  });
}

export async function run([reference = '']: string[], options: ExplainOptions): Promise<Answer> {
  const pod = /^(?:pods?|po)\/([^/:@]+)$/.exec(reference)?.[1];
  if (pod !== undefined) return runForPod(pod, options);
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
