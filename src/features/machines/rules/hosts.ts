/** A BareMetalHost before it has a system of its own: it runs an agent from a boot image, or nothing. */
import { memo } from '../../../core/memo.ts';
import { namespacedName, refOf, type Ref } from '../../../core/names.ts';
import { dataWrittenAt, timeOf, type Host } from '../../../core/objects.ts';
import { infraEnvs, secrets } from '../../../runtime/resources.ts';
import { hostState, infraEnvOf, isDetached, isServedHost } from '../../bare-metal/core/agent-boot.ts';
import { agentStartedAt, isRunningAgent, recoveryAdvice } from '../../bare-metal/core/agent-run.ts';
import { readImageService, type ImageService } from '../../bare-metal/observation.ts';
import { containerOf } from '../../bare-metal/pods.ts';
import { watchesAllNamespaces } from '../../bare-metal/rule.ts';
import { current, notConcerned, unknown, type Account } from '../core/machine.ts';
import { holdingsOf, type Question } from '../question.ts';
import type { MachineRule, Survey } from '../rule.ts';

/** In these states a host has no system installed. */
export const NOT_INSTALLED = [
  '',
  'registering',
  'inspecting',
  'match profile',
  'preparing',
  'ready',
  'available',
  'provisioning',
  'deprovisioning',
  'powering off before delete',
  'deleting',
];

const atRiskIn = memo((service: ImageService) => new Set(service.record.hostsAtRisk));

function bootedWithOld(host: Host, service: ImageService, { retired }: Question): boolean {
  if (!retired) return atRiskIn(service).has(namespacedName(host.metadata));
  const started = service.pods.map((pod) => containerOf(pod)?.startedAt ?? Infinity);
  return (
    service.staleness !== 'fresh' ||
    started.length === 0 ||
    (agentStartedAt(host) ?? 0) <= Math.max(...started)
  );
}

export const agentHost: MachineRule = async ({ host }, { context, question, platform }) => {
  if (!host || infraEnvOf(host) !== undefined) return undefined;
  if (!isRunningAgent(host)) {
    const isIdle = [...NOT_INSTALLED, 'unmanaged'].includes(hostState(host));
    return isIdle ? notConcerned('it is not booting, and will get a boot image when it does') : undefined;
  }
  const service = platform && (await readImageService(context));
  if (!service || !isServedHost(host, await watchesAllNamespaces(context.facts))) {
    return notConcerned("its boot image is not from this cluster's image service");
  }
  if (!bootedWithOld(host, service, question)) {
    return current('it booted the agent with the stored credential');
  }
  return {
    state: 'old',
    label: question.retired ? 'booting' : 'at risk',
    evidence: 'it began to boot before the image service had the new credential',
    waitsFor: 'its step to end',
    fix: question.retired ? undefined : recoveryAdvice(host),
  };
};

/** The discovery ISO holds the InfraEnv's secret as it was then, and the host pulls with that until it is installed. */
async function accountForIso(
  host: Host,
  ref: Ref,
  { context: { facts }, question }: Survey,
): Promise<Account> {
  const infraEnv = `InfraEnv ${namespacedName(ref)}`;
  const name = (await facts.get(infraEnvs, ref))?.spec?.pullSecretRef?.name;
  const secret = name ? await facts.get(secrets, { ...ref, name }) : undefined;
  const fix = `let it finish its installation, or have it inspected again once ${infraEnv} has the new credential and a new ISO`;
  if (!secret) {
    return unknown(`it has booted a discovery ISO, and ${infraEnv} or its pull secret does not exist`, fix);
  }
  const { old: credentials, stored } = holdingsOf(secret, question);
  const booted = `it has booted the ISO of ${infraEnv}`;
  if (credentials.length > 0) {
    const evidence = `${booted}, which has an old credential`;
    return { state: 'old', label: 'discovery', evidence, waitsFor: 'a new boot', fix, credentials };
  }
  const { inspect, provision } = host.status?.operationHistory ?? {};
  if ((timeOf(inspect?.start ?? provision?.start) ?? 0) <= (dataWrittenAt(secret) ?? Infinity)) {
    return unknown(`${booted}, perhaps before the last change to its pull secret`, fix);
  }
  return stored
    ? current(`${booted}, with the stored credential`)
    : notConcerned(`${booted}, which has other credentials`);
}

export const discoveryHost: MachineRule = ({ host, node }, survey) => {
  const name = host && infraEnvOf(host);
  if (!host || name === undefined || node) return undefined;
  if (isDetached(host)) return notConcerned('it was installed as a node of another cluster');
  const hasBooted =
    host.status?.poweredOn !== false || isRunningAgent(host) || !NOT_INSTALLED.includes(hostState(host));
  return hasBooted
    ? accountForIso(host, { ...refOf(host), name }, survey)
    : notConcerned("it is off, and will boot its InfraEnv's latest ISO");
};
