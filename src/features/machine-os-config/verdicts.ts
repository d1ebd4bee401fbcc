/** Judges stored MachineOSConfigs again as their inputs change, and reports each change of verdict once. */
import { Type } from '@sinclair/typebox';
import { denies, summarise } from '../../core/findings.ts';
import { StoredRecord } from '../../core/stored-record.ts';
import type { Facts } from '../../runtime/facts.ts';
import { machineOSConfigs, secrets } from '../../runtime/resources.ts';
import { confirmed, type Runtime } from '../../runtime/runtime.ts';
import { readState } from '../../runtime/state.ts';
import { judgeConfig } from './facts.ts';

/** Kept in our state, since the right to annotate a MachineOSConfig is the right to change the nodes' OS. */
export const CODES_BY_UID = new StoredRecord(
  'failing-configs.json',
  Type.Record(Type.String(), Type.String()),
);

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
      return {
        config,
        uid,
        problems,
        was,
        is: unsure ? was : [...new Set(problems.map(({ code }) => code))].sort().join(),
      };
    }),
  );
  const failing = verdicts.filter(({ is }) => is !== '');
  const changes = verdicts.filter(({ was, is }) => was !== is);
  return { state, failing, changes, outdated: changes.length > 0 || failing.length !== recorded.size };
}

export async function rejudge(runtime: Runtime): Promise<number> {
  const { cluster, recorder, gauges } = runtime;
  const { state, failing, changes, outdated } = await confirmed(
    cluster,
    (facts) => plan(runtime, facts),
    (found) => found.outdated,
  );
  gauges.failingConfigs.clear();
  for (const { uid } of failing) gauges.failingConfigs.add(uid);
  if (!outdated) return RECHECK_MS;

  const data = CODES_BY_UID.asData(Object.fromEntries(failing.map(({ uid, is }) => [uid, is])));
  await cluster.patch(secrets, state.secret, { data });
  for (const { config, problems } of changes) {
    recorder.emit(
      {
        action: problems.length > 0 ? 'config-failing' : 'config-passing',
        resource: machineOSConfigs,
        object: config,
        message: problems.map(summarise).join('; ') || 'It can build, push and roll out again',
        details: { codes: problems.map(({ code }) => code) },
      },
      state.secret.metadata.resourceVersion ?? '',
    );
  }
  return RECHECK_MS;
}
