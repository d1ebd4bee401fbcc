import type { ImageRequirement, Role } from '../../core/coverage/requirement.ts';
import { denies, isUndecided, type Finding } from '../../core/findings.ts';
import { namespacedName, NODE_PULL_SECRET } from '../../core/names.ts';
import { guardsMachineOSConfigs } from '../../core/values/settings.ts';
import { mapLimited } from '../../runtime/limiter.ts';
import { healthOf, type Section } from '../../runtime/report.ts';
import { machineOSConfigs } from '../../runtime/resources.ts';
import type { VerifyingContext } from '../verify/verifier.ts';
import { planDelivery } from './delivery.ts';
import { judgeConfig } from './facts.ts';

function roleState(
  uses: readonly ImageRequirement[],
  verified: readonly Finding[],
): 'ok' | 'failing' | 'doubtful' {
  if (verified.some(denies)) return 'failing';
  if (verified.some(isUndecided)) return 'doubtful';
  if (uses.some(({ required, coverage }) => required && coverage?.covered === false)) return 'failing';
  return uses.length > 0 && uses.every(({ coverage }) => coverage?.covered) ? 'ok' : 'doubtful';
}

async function describeConfigs({ settings, facts, verifier }: VerifyingContext) {
  return mapLimited(await facts.list({ resource: machineOSConfigs }), async (config) => {
    const { requirements, findings } = await judgeConfig(config, settings, facts);
    const role = async (name: Role) => {
      const uses = requirements.filter((use) => use.role === name);
      const verified = (await verifier?.requirements(uses)) ?? [];
      return { state: roleState(uses, verified), verified };
    };
    const [push, base, node] = await Promise.all([role('push'), role('base'), role('node')]);
    return {
      name: config.metadata.name,
      roles: { push: push.state, base: base.state, node: node.state },
      findings: [...findings, ...push.verified, ...base.verified, ...node.verified],
    };
  });
}

/** Admission only warns of a token that OpenShift is late with, but until it comes the pool cannot build. */
function healthOfConfig(roles: readonly string[], findings: readonly Finding[]): ReturnType<typeof healthOf> {
  const health = healthOf(findings);
  if (health.health === 'failing') return health;
  if (roles.includes('failing')) return { health: 'failing', state: 'failing', findings };
  return findings.some(({ code }) => code === 'secret-not-ready')
    ? { health: 'unknown', state: 'not ready', findings }
    : health;
}

export const machineOSConfigsStatus: Section<VerifyingContext> = {
  title: 'MachineOSConfigs',
  async read(context) {
    const configs = guardsMachineOSConfigs(context.settings) ? await describeConfigs(context) : [];
    const rows = configs.map(({ name, roles, findings }) => ({
      ...healthOfConfig(Object.values(roles), findings),
      name,
      detail: `push ${roles.push}, base pull ${roles.base}, node pull ${roles.node}`,
    }));
    return { rows, json: { machineOSConfigs: configs } };
  },
};

/** A MachineOSConfig is judged as if its delivery were made, so one that is not has to show here. */
export const nodeDeliveryStatus: Section = {
  title: 'Dependents',
  async read({ settings, facts }) {
    const due = guardsMachineOSConfigs(settings) ? await planDelivery(facts) : undefined;
    if (!due) return { rows: [] };
    const name = namespacedName(NODE_PULL_SECRET);
    const state = due.seen ? 'stale' : 'missing';
    const detail = 'the nodes do not have what the MachineOSConfigs ask for';
    return {
      rows: [{ health: 'failing', state, name, detail }],
      json: { dependents: [{ name, state, notes: [detail] }] },
      wouldChange: [`deliver node credentials in secret ${name}`],
    };
  },
};
