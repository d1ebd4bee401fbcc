/** Which writes lead a BareMetalHost to boot the Ironic agent. */
import { isDeepStrictEqual } from 'node:util';
import { Type } from '@sinclair/typebox';
import { parseAs } from '../../../core/encoding.ts';
import { MACHINE_API_NAMESPACE } from '../../../core/names.ts';
import { annotation, isBeingDeleted, type Host, type KubeObject } from '../../../core/objects.ts';
import type { Release } from '../../../core/platform.ts';
import type { Write } from '../../../core/verdict.ts';

export type BootReason = 'inspection' | 'provisioning' | 'deprovisioning' | 'preparation' | 'reboot';

const INSPECT = 'inspect.metal3.io';
const SETTLED = ['available', 'ready', 'provisioned', 'externally provisioned'];
const Forced = Type.Object({ force: Type.Literal(true) });

const AVAILABLE = ['available', 'ready'];
/** Only in these does a forced reboot start the step again. */
export const RETRIABLE = ['inspecting', 'provisioning'];

export const hostState = (host: Host): string => host.status?.provisioning?.state ?? '';
const has = (host: Host | undefined, key: string) => annotation(host, key) !== undefined;
export const cleans = ({ spec }: Host): boolean => spec?.automatedCleaningMode !== 'disabled';

type Deployment = Pick<NonNullable<Host['spec']>, 'image' | 'customDeploy'>;
const deploymentOf = ({ image, customDeploy }: Deployment = {}) =>
  `${image?.url ?? ''} ${customDeploy?.method ?? ''}`.trim();

export const infraEnvOf = ({ metadata }: KubeObject): string | undefined =>
  metadata.labels?.['infraenvs.agent-install.openshift.io'];

/** InfraEnv hosts boot with their InfraEnv's secret, and other namespaces have their own operator, or none. */
export const isServedHost = (host: KubeObject, watchesAllNamespaces: boolean): boolean =>
  infraEnvOf(host) === undefined &&
  (watchesAllNamespaces || host.metadata.namespace === MACHINE_API_NAMESPACE);

export const isDetached = (host: Host): boolean => has(host, 'baremetalhost.metal3.io/detached');

/** Detaching takes effect only from a settled state, so a host created detached is still inspected. */
export const isSuspended = (host: Host): boolean =>
  has(host, 'baremetalhost.metal3.io/paused') || (isDetached(host) && SETTLED.includes(hostState(host)));

export const wantsDeployment = ({ spec }: Host): boolean =>
  spec?.online === true && !spec.externallyProvisioned;

/** What the operator last acted on. Whatever was written while the host was suspended is still to come. */
function asLastSeen(host: Host): Host {
  const { image, customDeploy } = host.status?.provisioning ?? {};
  const registered = !['', 'unmanaged'].includes(hostState(host));
  return {
    ...host,
    metadata: { ...host.metadata, annotations: {} },
    spec: { ...host.spec, image, customDeploy, bmc: registered ? host.spec?.bmc : undefined },
  };
}

function inspects(before: Host | undefined, after: Host): boolean {
  const { externallyProvisioned, inspectionMode = 'agent' } = after.spec ?? {};
  if (externallyProvisioned || inspectionMode !== 'agent' || annotation(after, INSPECT) === 'disabled') {
    return false;
  }
  const asked = has(after, INSPECT) && annotation(after, INSPECT) !== annotation(before, INSPECT);
  return !before?.spec?.bmc?.address || (asked && AVAILABLE.includes(hostState(after)));
}

function provisions(before: Host | undefined, after: Host): boolean {
  const { image, customDeploy } = after.spec ?? {};
  const needsAgent = Boolean(customDeploy?.method) || (Boolean(image?.url) && image?.format !== 'live-iso');
  if (!needsAgent || !wantsDeployment(after)) return false;
  if (deploymentOf(before?.spec) !== deploymentOf(after.spec)) return true;
  // Powering on deploys an image that was waiting; it does nothing to a host that already has it.
  return before?.spec?.online !== true && hostState(after) !== 'provisioned';
}

/** The annotations that ask for it, if it would start the host's step again. */
export const forcedReboots = (host: Host | undefined): string[] =>
  Object.entries(host && RETRIABLE.includes(hostState(host)) ? (host.metadata.annotations ?? {}) : {})
    .filter(([key, value]) => /^reboot\.metal3\.io(\/|$)/.test(key) && parseAs(Forced, value))
    .map(([key]) => key);

const cleansDisks = (host: Host) => ['provisioned', 'provisioning'].includes(hostState(host)) && cleans(host);

function changeReason(before: Host, after: Host, release: Release): BootReason | undefined {
  const had = deploymentOf(before.spec);
  if (had && had !== deploymentOf(after.spec) && cleansDisks(after)) return 'deprovisioning';
  const isAdopted = before.spec?.externallyProvisioned && !after.spec?.externallyProvisioned;
  if (isAdopted && release.inspectsAdoptedHosts) return 'inspection';
  // A provisioned host takes new settings only when it is next serviced or deprovisioned.
  const settings = ({ spec }: Host) => [spec?.raid, spec?.firmware];
  const prepares = [...AVAILABLE, 'preparing'].includes(hostState(after));
  return prepares && !isDeepStrictEqual(settings(before), settings(after)) ? 'preparation' : undefined;
}

const deletionReason = (host: Host): BootReason | undefined =>
  cleansDisks(host) && !isSuspended(host) ? 'deprovisioning' : undefined;

export function bootReason(
  { before: stored, after }: Pick<Write<Host>, 'before' | 'after'>,
  release: Release,
): BootReason | undefined {
  if (!after) return stored && deletionReason(stored);
  if (isSuspended(after) || !after.spec?.bmc?.address) return undefined;
  const resumes = stored !== undefined && isSuspended(stored);
  if (isBeingDeleted(after)) return resumes ? deletionReason(after) : undefined;
  const before = resumes ? asLastSeen(stored) : stored;
  if (forcedReboots(after).some((key) => !forcedReboots(before).includes(key))) return 'reboot';
  if (provisions(before, after)) return 'provisioning';
  if (inspects(before, after)) return 'inspection';
  return before && changeReason(before, after, release);
}
