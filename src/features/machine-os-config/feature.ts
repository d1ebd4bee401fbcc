import { FORMATS } from '../../core/credentials/auth-file.ts';
import { GLOBAL_SECRET, MCO_NAMESPACE, NODE_PULL_SECRET } from '../../core/names.ts';
import type { Scope } from '../../runtime/facts.ts';
import { watchPlatform } from '../../runtime/platform-facts.ts';
import { machineOSConfigs, secrets, serviceAccounts } from '../../runtime/resources.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { keepRecord } from '../../runtime/state.ts';
import { deliver } from './delivery.ts';
import { PULLER } from './facts.ts';
import { CODES_BY_UID, rejudge } from './verdicts.ts';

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
    { resource: secrets, namespace: MCO_NAMESPACE, name: NODE_PULL_SECRET },
    // Only registry credentials: the namespace also holds keys that are none of our business.
    ...Object.values(FORMATS).map(({ type }) => ({ resource: secrets, namespace: MCO_NAMESPACE, type })),
  ];
  for (const scope of inputs) cluster.watch(scope, { onChange });
  watchPlatform(settings, cluster, onChange);
  keepRecord(runtime, CODES_BY_UID);
}
