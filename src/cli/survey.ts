/** What `status` finds, feature by feature. Each part runs the reconciler's own plan, and carries none of it out. */
import { recoveryAdvice, STALENESS } from '../bare-metal/image-service.ts';
import { observeImageService } from '../bare-metal/observation.ts';
import { isOptedIn } from '../core/bootstrap/roll-plan.ts';
import { weCreated } from '../core/dependents/copy.ts';
import { describeProblem } from '../core/dependents/problems.ts';
import { denies, finding, type Finding } from '../core/findings.ts';
import { layeringOf } from '../core/layering.ts';
import { GLOBAL_SECRET, label, MANAGED_BY, MCO_NAMESPACE, NODE_PULL_SECRET } from '../core/names.ts';
import type { MachinePool, Secret } from '../core/objects.ts';
import { judgeContent, platformUses } from '../core/rules/global-secret.ts';
import type { Role, Use } from '../core/rules/use.ts';
import { guardsLayering, type Dependent, type Settings } from '../core/settings.ts';
import { plural } from '../core/text.ts';
import { inLanes } from '../engine/lanes.ts';
import { readPlatform } from '../engine/platform-facts.ts';
import type { State } from '../engine/state.ts';
import { planDelivery } from '../machine-os-config/delivery.ts';
import { judgeConfig } from '../machine-os-config/facts.ts';
import { surveyPool } from '../machine-pools/survey.ts';
import type { Facts } from '../ports/facts.ts';
import { machineOSConfigs, machinePools, secrets } from '../ports/resources.ts';
import { copiesOf, copyAt, dependentsOf, isClosed } from '../pull-secret/copies.ts';
import { planCopy } from '../pull-secret/copy-plan.ts';
import type { Verifier } from './verify.ts';

export interface Surveyor {
  readonly settings: Settings;
  readonly facts: Facts;
  readonly state: State;
  readonly verifier?: Verifier;
}

export async function surveySource({ settings, facts, verifier }: Surveyor): Promise<Finding[]> {
  const source = await facts.get(secrets, GLOBAL_SECRET);
  if (!source) return [finding('secret-missing', `secret ${label(GLOBAL_SECRET)} does not exist`)];
  const { findings } = platformUses(source, await readPlatform(settings, facts), Date.now());
  return [
    ...judgeContent(undefined, source),
    ...findings,
    ...((await verifier?.globalSecret(source, settings, facts)) ?? []),
  ];
}

async function surveyDependent(dependent: Dependent, facts: Facts) {
  const copies = await copiesOf(dependent, facts);
  // One request for a selector's copies, however many they are.
  const listed =
    dependent.namespaceSelector && (await facts.list({ resource: secrets, name: dependent.name }));
  const byNamespace = listed && new Map(listed.map((secret) => [secret.metadata.namespace, secret]));
  return inLanes(copies, async (copy) => {
    const seen = byNamespace ? byNamespace.get(copy.namespace) : await facts.get(secrets, copy);
    if (!seen && (await isClosed(copy.namespace, facts))) {
      return {
        name: label(copy),
        state: 'no-namespace',
        notes: ['its namespace is terminating or does not exist'],
        wouldChange: [],
      };
    }
    const {
      state = 'unknown',
      action,
      links,
      problems,
      waitMs,
    } = await planCopy(copy, seen, [dependent], facts);
    const wouldChange = [
      ...(action ? [`${seen ? 'rewrite' : 'create'} secret ${label(copy)}`] : []),
      ...links.map(({ account }) => `link ${copy.name} to ServiceAccount ${label(account.metadata)}`),
    ];
    return {
      name: label(copy),
      state: waitMs ? 'rotating' : state,
      notes: problems.map(describeProblem),
      wouldChange,
    };
  });
}

/** A MachineOSConfig is judged as if its delivery were made, so one that is not has to show here. */
async function surveyDelivery({ settings, facts }: Surveyor) {
  const due = guardsLayering(settings) ? await planDelivery(facts) : undefined;
  if (!due) return [];
  const name = label({ namespace: MCO_NAMESPACE, name: NODE_PULL_SECRET });
  const notes = ['the nodes do not have what the MachineOSConfigs ask for'];
  return [
    {
      name,
      state: due.seen ? 'stale' : 'missing',
      notes,
      wouldChange: [`deliver node credentials in secret ${name}`],
    },
  ];
}

export async function surveyDependents(surveyor: Surveyor) {
  const declared = dependentsOf(surveyor.settings).map((dependent) =>
    surveyDependent(dependent, surveyor.facts),
  );
  return (await Promise.all([...declared, surveyDelivery(surveyor)])).flat();
}

/** Copies that we made and that no entry asks for any more. Without its entry, we have no right to delete one. */
export async function surveyLeftBehind({ settings, facts }: Surveyor): Promise<string[]> {
  const ours = (
    await facts.list({ resource: secrets, label: Object.entries(MANAGED_BY).flat().join('=') })
  ).filter(weCreated);
  const isWanted = async ({ metadata: { namespace = '', name } }: Secret) =>
    (await copyAt({ namespace, name }, dependentsOf(settings), facts)) !== undefined;
  const wanted = await inLanes(ours, isWanted);
  return ours.filter((_, index) => !wanted[index]).map(({ metadata }) => label(metadata));
}

export async function surveyImageService({ settings, facts, state }: Surveyor) {
  const service = await observeImageService(settings, { state, facts, background: facts });
  if (!service) return undefined;
  const { staleness, pods, busyHosts, ledger } = service;
  const waits = staleness !== 'agent' && busyHosts.length > 0;
  const atRisk = new Set(ledger.hostsAtRisk);
  return {
    state: staleness === 'fresh' ? (pods.length > 0 ? 'fresh' : 'not running') : 'stale',
    reason: staleness === 'fresh' ? undefined : STALENESS[staleness],
    restart:
      staleness === 'fresh'
        ? undefined
        : waits
          ? `after ${plural(busyHosts.length, 'host')} running the agent`
          : 'at once',
    hostsAtRisk: busyHosts
      .filter(({ metadata }) => atRisk.has(label(metadata)))
      .map((host) => ({ name: label(host.metadata), advice: recoveryAdvice(host) })),
  };
}

function roleState(uses: readonly Use[], role: Role): 'ok' | 'failing' | 'doubtful' {
  const own = uses.filter((use) => use.role === role);
  if (own.some(({ required, coverage }) => required && coverage?.covered === false)) return 'failing';
  return own.length > 0 && own.every(({ coverage }) => coverage?.covered) ? 'ok' : 'doubtful';
}

export async function surveyConfigs({ settings, facts, verifier }: Surveyor) {
  return inLanes(await facts.list({ resource: machineOSConfigs }), async (config) => {
    const { uses, findings } = await judgeConfig(layeringOf(config), settings, facts);
    const role = async (name: Role) => {
      const verified = (await verifier?.uses(uses.filter((use) => use.role === name))) ?? [];
      return { state: verified.some(denies) ? ('failing' as const) : roleState(uses, name), verified };
    };
    const [push, base, node] = await Promise.all([role('push'), role('base'), role('node')]);
    return {
      name: config.metadata.name,
      roles: { push: push.state, base: base.state, node: node.state },
      findings: [...findings, ...push.verified, ...base.verified, ...node.verified],
    };
  });
}

export async function surveyPools({ settings, facts, state }: Surveyor) {
  const isListed = ({ metadata }: MachinePool) =>
    settings.machinePools.namespaces.includes(metadata.namespace ?? '');
  const pools = (await facts.list({ resource: machinePools })).filter(
    (pool) => isListed(pool) || isOptedIn(pool),
  );
  return inLanes(pools, async (pool) => {
    const name = label(pool.metadata);
    if (!isOptedIn(pool)) return { name, state: 'not opted in', note: undefined };
    if (!isListed(pool)) {
      return { name, state: 'not watched', note: 'add its namespace to machinePools.namespaces' };
    }
    const { news, waitMs, secret } = await surveyPool(pool, state, settings, facts);
    if (waitMs) {
      return {
        name,
        state: 'stale',
        note: `its data changed, and it rolls in ${Math.ceil(waitMs / 1000)} s`,
      };
    }
    if (!news || news.reason === 'bootstrap-change-undone') {
      return { name, state: 'current', note: undefined };
    }
    if (news.reason === 'bootstrap-recorded') {
      return { name, state: 'not recorded', note: 'its first fingerprint rolls nothing' };
    }
    if (!secret || !news.changed) return { name, state: 'unknown', note: news.message };
    return {
      name,
      state: 'stale',
      note: news.reason === 'pool-rolled' ? 'its data changed, and its roll is due' : news.message,
    };
  });
}
