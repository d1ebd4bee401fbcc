import { distinct } from '../../../core/findings.ts';
import type { MachineOSConfigModel } from './model.ts';
import { judgeBasePull } from './base-pull.ts';
import type { ConfigFacts } from './config-facts.ts';
import { judgeNodePull } from './node-pull.ts';
import { judgePush } from './push.ts';
import { combine, type Judgement } from '../../../core/coverage/requirement.ts';

/** Whether a MachineOSConfig can build, push and roll out. */
export function judgeModel(model: MachineOSConfigModel, facts: ConfigFacts): Judgement {
  const { requirements, findings } = combine(
    [judgePush, judgeBasePull, judgeNodePull].map((rule) => rule(model, facts)),
  );
  return { requirements, findings: distinct(findings) };
}
