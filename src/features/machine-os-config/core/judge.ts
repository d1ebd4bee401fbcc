import { distinct } from '../../../core/findings.ts';
import type { Layering } from './model.ts';
import { judgeBasePull } from './base-pull.ts';
import type { LayeringFacts } from './config-facts.ts';
import { judgeNodePull } from './node-pull.ts';
import { judgePush } from './push.ts';
import { together, type Judgement } from '../../../core/coverage/requirement.ts';

/** Whether a MachineOSConfig can build, push and roll out. */
export function judgeLayering(layering: Layering, facts: LayeringFacts): Judgement {
  const { uses, findings } = together(
    [judgePush, judgeBasePull, judgeNodePull].map((rule) => rule(layering, facts)),
  );
  return { uses, findings: distinct(findings) };
}
