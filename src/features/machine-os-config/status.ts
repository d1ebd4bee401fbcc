import { denies } from '../../core/findings.ts';
import { modelOf } from './core/model.ts';
import type { Role, ImageRequirement } from '../../core/coverage/requirement.ts';
import { mapLimited } from '../../runtime/limiter.ts';
import { judgeConfig } from './facts.ts';
import { machineOSConfigs } from '../../runtime/resources.ts';
import type { StatusContext } from '../../runtime/status.ts';

function roleState(uses: readonly ImageRequirement[], role: Role): 'ok' | 'failing' | 'doubtful' {
  const own = uses.filter((use) => use.role === role);
  if (own.some(({ required, coverage }) => required && coverage?.covered === false)) return 'failing';
  return own.length > 0 && own.every(({ coverage }) => coverage?.covered) ? 'ok' : 'doubtful';
}

export async function surveyConfigs({ settings, facts, verifier }: StatusContext) {
  return mapLimited(await facts.list({ resource: machineOSConfigs }), async (config) => {
    const { requirements, findings } = await judgeConfig(modelOf(config), settings, facts);
    const role = async (name: Role) => {
      const verified = (await verifier?.uses(requirements.filter((use) => use.role === name))) ?? [];
      return {
        state: verified.some(denies) ? ('failing' as const) : roleState(requirements, name),
        verified,
      };
    };
    const [push, base, node] = await Promise.all([role('push'), role('base'), role('node')]);
    return {
      name: config.metadata.name,
      roles: { push: push.state, base: base.state, node: node.state },
      findings: [...findings, ...push.verified, ...base.verified, ...node.verified],
    };
  });
}
