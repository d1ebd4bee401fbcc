/** A BareMetalHost before it has a system of its own: it runs an agent from a boot image, or nothing. */
import { memo } from '../../../core/memo.ts';
import { MACHINE_API_NAMESPACE, namespacedName, refOf, type Ref } from '../../../core/names.ts';
import { conditionOf, createdAt, dataWrittenAt, timeOf, type Host } from '../../../core/objects.ts';
import { infraEnvs, secrets } from '../../../runtime/resources.ts';
import { hostState, infraEnvOf, isDetached, isServedHost } from '../../bare-metal/core/agent-boot.ts';
import { agentStartedAt, isRunningAgent, recoveryAdvice } from '../../bare-metal/core/agent-run.ts';
import { readImageService, type ImageService } from '../../bare-metal/observation.ts';
import { containerOf } from '../../bare-metal/pods.ts';
import { watchesAllNamespaces } from '../../bare-metal/rule.ts';
import { current, NOT_INSTALLED, notConcerned, unknown, type Account } from '../core/machine.ts';
import { holdingsFor, type Question } from '../question.ts';
import type { MachineRule, Survey } from '../rule.ts';
import { isOwn } from './first-boot.ts';

const atRiskIn = memo((service: ImageService) => new Set(service.record.hostsAtRisk));

function bootedWithOld(host: Host, service: ImageService, { retired }: Question): boolean {
  if (atRiskIn(service).has(namespacedName(host.metadata))) return true;
  // The server has seen this content stored, and so knows whether it changed the agent's credential.
  if (!retired && service.recorded.stored?.content === service.record.stored?.content) return false;
  const started = service.pods.map((pod) => containerOf(pod)?.startedAt ?? Infinity);
  const isStale = retired !== undefined && (service.staleness !== 'fresh' || started.length === 0);
  return isStale || (agentStartedAt(host) ?? 0) <= Math.max(...started);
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
  host: Host | undefined,
  ref: Ref,
  { context: { facts }, question }: Survey,
): Promise<Account> {
  const infraEnv = `InfraEnv ${namespacedName(ref)}`;
  const found = await facts.get(infraEnvs, ref);
  const name = found?.spec?.pullSecretRef?.name;
  const secret = name ? await facts.get(secrets, { ...ref, name }) : undefined;
  const fix = `let it finish its installation, or have it inspected again once ${infraEnv} has the new credential and a new ISO`;
  if (!secret) {
    return unknown(`it has booted a discovery ISO, and ${infraEnv} or its pull secret does not exist`, fix);
  }
  const { old: credentials, stored } = holdingsFor(question)(secret);
  const booted = `it has booted the ISO of ${infraEnv}`;
  if (credentials.length > 0) {
    const evidence = `${booted}, which has an old credential`;
    return { state: 'old', label: 'discovery', evidence, waitsFor: 'a new boot', fix, credentials };
  }
  const { inspect, provision } = host?.status?.operationHistory ?? {};
  // An ISO that was booted by hand may be as old as its InfraEnv.
  const madeAt = host ? timeOf(inspect?.start ?? provision?.start) : found && createdAt(found);
  if ((madeAt ?? 0) <= (dataWrittenAt(secret) ?? Infinity)) {
    return unknown(`${booted}, perhaps before the last change to its pull secret`, fix);
  }
  return stored
    ? current(`${booted}, with the stored credential`)
    : notConcerned(`${booted}, which has other credentials`);
}

const HANDED_OVER = notConcerned('it was installed as a node of another cluster');

export const discoveryHost: MachineRule = ({ host, agent, node }, survey) => {
  const object = agent ?? host;
  const name = (agent && infraEnvOf(agent)) ?? (host && infraEnvOf(host));
  if (!object || name === undefined || node) return undefined;
  const ref = { ...refOf(object), name };
  // A host is detached when its installation begins, so only its Agent shows the end.
  if (agent) {
    return conditionOf(agent, 'Installed')?.status === 'True'
      ? HANDED_OVER
      : accountForIso(host, ref, survey);
  }
  if (!host || NOT_INSTALLED.includes(hostState(host))) {
    const isOff = host?.status?.poweredOn === false && !isRunningAgent(host);
    return isOff
      ? notConcerned("it is off, and will boot its InfraEnv's latest ISO")
      : accountForIso(host, ref, survey);
  }
  return isDetached(host) ? HANDED_OVER : accountForIso(host, ref, survey);
};

/** A host that this cluster installed for some other use, and gave no data. */
export const foreignHost: MachineRule = (joined, survey) => {
  const { host } = joined;
  if (!host || infraEnvOf(host) !== undefined || isOwn(joined, survey) || host.spec?.userData) {
    return undefined;
  }
  if (isDetached(host) && host.metadata.namespace !== MACHINE_API_NAMESPACE) return HANDED_OVER;
  const hasImageAlone = hostState(host) === 'provisioned' && host.spec?.image?.url;
  return hasImageAlone ? notConcerned('it was given an image, and no data from this cluster') : undefined;
};
