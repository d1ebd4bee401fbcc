import { works, type Endpoint } from '../../core/coverage/coverage.ts';
import type { Explanation, KeyIn } from '../../core/coverage/explanation.ts';
import { formatImage, parseImage, type Image } from '../../core/images/reference.ts';
import { printable } from '../../core/text.ts';
import type { Answer } from '../exit.ts';
import { answerLine } from '../rows.ts';
import { withSession, type Session, type SessionOptions } from '../session.ts';
import type { Conclusion } from '../status/report.ts';
import { printJson, printLines, withProgress, type OutputChoice, type Progress } from '../terminal.ts';
import { RegistryVerifier, succeeded, type Verification, type VerifyOptions } from '../verify.ts';
import { lookUpImage } from './lookup.ts';

export interface ExplainOptions extends SessionOptions, OutputChoice, VerifyOptions {
  readonly pool?: string;
}

interface Step extends Explanation, Pick<Endpoint, 'repository' | 'isMirror' | 'state'> {
  readonly verified?: Verification;
}

function conclude(steps: readonly Step[]): Conclusion {
  const served = steps.find((step) => (step.verified ? succeeded(step.verified) : works(step)));
  if (served) {
    const { repository, winner, state, verified } = served;
    const how =
      state === 'credential' && winner && verified?.verdict !== 'open'
        ? `with the key "${winner.key}" of secret ${winner.secret}`
        : 'without a credential';
    return {
      answer: 'yes',
      reason: `A node ${verified ? 'can' : 'would'} pull it from ${repository} ${how}`,
    };
  }
  if (steps.some(({ verified }) => verified?.verdict === 'no verdict')) {
    return { answer: 'cannot tell', reason: 'Cannot tell, since a registry gave no verdict' };
  }
  if (steps.length === 0) {
    return { answer: 'no', reason: 'A node cannot pull it: its source is blocked, and no mirror serves it' };
  }
  const asked = steps.some(({ verified }) => verified);
  return {
    answer: 'no',
    reason: asked
      ? 'A node cannot pull it: no registry serves it'
      : 'A node has no credential for it, so it can pull it only if it is public',
  };
}

const STATES = {
  credential: 'has a credential',
  anonymous: 'is in anonymousRegistries',
  expired: 'has only an expired token',
  none: 'has no credential',
};

function stepLines(
  { repository, isMirror, state, winner, shadowed, nearMisses, verified }: Step,
  index: number,
): string[] {
  const keyText = ({ key, secret }: KeyIn) => `the key "${key}" of secret ${secret}`;
  const details = [
    ...(winner ? [`uses       ${keyText(winner)}`] : []),
    ...shadowed.map((each) => `shadows    ${keyText(each)}`),
    ...nearMisses.map((reason) => `near miss  ${reason}`),
    ...(verified ? [`registry   ${[verified.verdict, verified.reason].filter(Boolean).join(': ')}`] : []),
  ];
  return [
    `${index + 1}. ${isMirror ? 'mirror' : 'source'} ${repository} ${STATES[state]}`,
    ...details.map((line) => `     ${line}`),
  ];
}

async function gather(image: Image, session: Session, options: ExplainOptions, progress: Progress) {
  const { requirement, explanations, notes } = await lookUpImage(image, options.pool, session);
  const verifier = options.verify ? await RegistryVerifier.open(options, progress) : undefined;
  const steps = await Promise.all(
    requirement.coverage.endpoints.map(async (endpoint, index): Promise<Step> => {
      const { repository, isMirror, state } = endpoint;
      const verified = (await verifier?.attempt(requirement, endpoint))?.verification;
      return { repository, isMirror, state, shadowed: [], nearMisses: [], ...explanations[index], verified };
    }),
  );
  await verifier?.close();
  const unread = session.notChecked.map((what) => `not checked: ${what}`);
  return { image: formatImage(image), ...conclude(steps), endpoints: steps, notes: [...notes, ...unread] };
}

export async function explainImage(reference: string, options: ExplainOptions): Promise<Answer> {
  const image = parseImage(reference.replace(/^docker:\/\//, ''));
  if (!image) {
    throw new Error(
      'that is not an image: write host[:port]/path:tag or host[:port]/path@digest, with a lower-case path',
    );
  }
  const report = await withSession(options, (session) =>
    withProgress((progress) => gather(image, session, options, progress)),
  );
  const { answer, reason, endpoints, notes } = report;
  if (options.output === 'json') printJson(report);
  else {
    printLines([
      ...[report.image, ...endpoints.flatMap(stepLines), ...notes.map((note) => `note: ${note}`)].map(
        printable,
      ),
      '',
      answerLine(answer, `${reason}.`),
    ]);
  }
  return answer;
}
