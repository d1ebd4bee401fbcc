/** Judges stored MachineOSConfigs again as their inputs change, and keeps what they deliver to the nodes. */
import { Type } from '@sinclair/typebox';
import { FORMATS } from '../../core/credentials/auth-file.ts';
import { denies, summarise } from '../../core/findings.ts';
import { GLOBAL_SECRET, MCO_NAMESPACE, NODE_PULL_SECRET } from '../../core/names.ts';
import { StoredRecord } from '../../core/stored-record.ts';
import type { Facts, Scope } from '../../runtime/facts.ts';
import { watchPlatform } from '../../runtime/platform-facts.ts';
import { setGauge } from '../../runtime/recorder.ts';
import { machineOSConfigs, secrets, serviceAccounts } from '../../runtime/resources.ts';
import { confirmed, type Runtime } from '../../runtime/runtime.ts';
import { keepRecord, readState } from '../../runtime/state.ts';
import { deliver } from './delivery.ts';
import { judgeConfig, PULLER } from './facts.ts';

/** Kept in our state, since the right to annotate a MachineOSConfig is the right to change the nodes' OS. */
const CODES_BY_UID = new StoredRecord('failing-configs.json', Type.Record(Type.String(), Type.String()));

/** Tokens expire with no event to say so. */
const RECHECK_MS = 30_000;

async function plan({ settings, namespace }: Runtime, facts: Facts) {
  const state = await readState(facts, namespace);
  const recorded = new Map(Object.entries(CODES_BY_UID.in(state.secret) ?? {}));
  const configs = await facts.list({ resource: machineOSConfigs });
  const verdicts = await Promise.all(
    configs.map(async (config) => {
      const { findings } = await judgeConfig(config, settings, facts);
      const uid = config.metadata.uid ?? '';
      const problems = findings.filter(denies);
      const was = recorded.get(uid) ?? '';
      const unsure = findings.some(({ code }) => code === 'not-checked');
      const is = unsure ? was : [...new Set(problems.map(({ code }) => code))].sort().join();
      return { config, uid, problems, was, is };
    }),
  );
  const failing = verdicts.filter(({ is }) => is !== '');
  const changes = verdicts.filter(({ was, is }) => was !== is);
  return { state, failing, changes, outdated: changes.length > 0 || failing.length !== recorded.size };
}

/** Reports each change of verdict once. */
async function rejudge(runtime: Runtime): Promise<number> {
  const { cluster, recorderFor, gauges } = runtime;
  const planFrom = (facts: Facts) => plan(runtime, facts);
  const { state, failing, changes, outdated } = await confirmed(cluster, planFrom, (found) => found.outdated);
  setGauge(
    gauges.failingConfigs,
    failing.map(({ uid }) => uid),
  );
  if (!outdated) return RECHECK_MS;

  const data = CODES_BY_UID.asData(Object.fromEntries(failing.map(({ uid, is }) => [uid, is])));
  await cluster.patch(secrets, state.secret, { data });
  for (const { config, problems } of changes) {
    const action = problems.length > 0 ? 'config-failing' : 'config-passing';
    const message = problems.map(summarise).join('; ') || 'It can build, push and roll out again';
    const details = { codes: problems.map(({ code }) => code) };
    recorderFor(machineOSConfigs, config).emit(
      action,
      message,
      state.secret.metadata.resourceVersion,
      details,
    );
  }
  return RECHECK_MS;
}

export function machineOSConfigFeature(runtime: Runtime): void {
  const { cluster, queue, settings } = runtime;
  const onChange = () => {
    queue.add('node credentials', () => deliver(runtime));
    queue.add('verdicts', () => rejudge(runtime));
  };
  const inputs: Scope[] = [
    { resource: machineOSConfigs },
    { resource: secrets, ...GLOBAL_SECRET },
    { resource: serviceAccounts, ...PULLER },
    { resource: secrets, ...NODE_PULL_SECRET },
    // Only registry credentials: the namespace also holds keys that are none of our business.
    ...Object.values(FORMATS).map(({ type }) => ({ resource: secrets, namespace: MCO_NAMESPACE, type })),
  ];
  for (const scope of inputs) cluster.watch(scope, { onChange });
  watchPlatform(settings, cluster, onChange);
  keepRecord(runtime, CODES_BY_UID);
}
