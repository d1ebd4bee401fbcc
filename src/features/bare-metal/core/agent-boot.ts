/** Which writes lead a BareMetalHost to boot the Ironic agent, and when it is running it. */
import { isDeepStrictEqual } from 'node:util';
import { Type } from '@sinclair/typebox';
import { parseAs } from '../../../core/encoding.ts';
import { MACHINE_API_NAMESPACE } from '../../../core/names.ts';
import { annotation, isBeingDeleted, type Host } from '../../../core/objects.ts';

type BootReason = 'inspection' | 'provisioning' | 'deprovisioning' | 'preparation' | 'reboot';

const INSPECT = 'inspect.metal3.io';
const SETTLED = ['available', 'ready', 'provisioned', 'externally provisioned'];
const Forced = Type.Object({ force: Type.Literal(true) });

/** The agent's states, each with its key in `status.operationHistory`. */
const OPERATIONS = new Map([
  ['inspecting', 'inspect'],
  ['preparing', 'prepare'],
  ['provisioning', 'provision'],
  ['deprovisioning', 'deprovision'],
]);

const stateOf = (host: Host) => host.status?.provisioning?.state ?? '';
const has = (host: Host | undefined, key: string) => annotation(host, key) !== undefined;
const cleans = ({ spec }: Host) => spec?.automatedCleaningMode !== 'disabled';

type Deployment = Pick<NonNullable<Host['spec']>, 'image' | 'customDeploy'>;
const deploymentOf = ({ image, customDeploy }: Deployment = {}) =>
  `${image?.url ?? ''} ${customDeploy?.method ?? ''}`.trim();

/** InfraEnv hosts boot with their InfraEnv's secret, and other namespaces have their own operator, or none. */
export const isServedHost = ({ metadata }: Host, watchesAllNamespaces: boolean): boolean =>
  metadata.labels?.['infraenvs.agent-install.openshift.io'] === undefined &&
  (watchesAllNamespaces || metadata.namespace === MACHINE_API_NAMESPACE);

export const isRunningAgent = (host: Host): boolean =>
  OPERATIONS.has(stateOf(host)) || host.status?.operationalStatus === 'servicing';

export function agentStartedAt(host: Host): number | undefined {
  const start = host.status?.operationHistory?.[OPERATIONS.get(stateOf(host)) ?? '']?.start;
  return start ? Date.parse(start) : undefined;
}

/** Detaching takes effect only from a settled state, so a host created detached is still inspected. */
export const isSuspended = (host: Host): boolean =>
  has(host, 'baremetalhost.metal3.io/paused') ||
  (has(host, 'baremetalhost.metal3.io/detached') && SETTLED.includes(stateOf(host)));

export const wantsDeployment = ({ spec }: Host): boolean =>
  spec?.online === true && !spec.externallyProvisioned;

/** What the operator last acted on. Whatever was written while the host was suspended is still to come. */
function asLastSeen(host: Host): Host {
  const { image, customDeploy } = host.status?.provisioning ?? {};
  const registered = !['', 'unmanaged'].includes(stateOf(host));
  return {
    ...host,
    metadata: { ...host.metadata, annotations: {} },
    spec: { ...host.spec, image, customDeploy, bmc: registered ? host.spec?.bmc : undefined },
  };
}

function inspects(before: Host | undefined, after: Host): boolean {
  const { bmc, externallyProvisioned, inspectionMode = 'agent' } = after.spec ?? {};
  if (externallyProvisioned || inspectionMode !== 'agent' || annotation(after, INSPECT) === 'disabled') {
    return false;
  }
  const asked = has(after, INSPECT) && annotation(after, INSPECT) !== annotation(before, INSPECT);
  return (
    Boolean(bmc?.address && !before?.spec?.bmc?.address) ||
    (asked && ['available', 'ready'].includes(stateOf(after)))
  );
}

function provisions(before: Host | undefined, after: Host): boolean {
  const { image, customDeploy } = after.spec ?? {};
  const needsAgent = Boolean(customDeploy?.method) || (Boolean(image?.url) && image?.format !== 'live-iso');
  if (!needsAgent || !wantsDeployment(after)) return false;
  if (deploymentOf(before?.spec) !== deploymentOf(after.spec)) return true;
  // Powering on deploys an image that was waiting; it does nothing to a host that already has it.
  return before?.spec?.online !== true && stateOf(after) !== 'provisioned';
}

const forcesReboot = (before: Host | undefined, after: Host): boolean =>
  Object.entries(after.metadata.annotations ?? {}).some(
    ([key, value]) =>
      /^reboot\.metal3\.io(\/|$)/.test(key) && value !== annotation(before, key) && parseAs(Forced, value),
  );

function changeReason(before: Host, after: Host): BootReason | undefined {
  const had = deploymentOf(before.spec);
  if (had && had !== deploymentOf(after.spec) && cleans(after)) return 'deprovisioning';
  if (before.spec?.externallyProvisioned && !after.spec?.externallyProvisioned) return 'inspection';
  const settings = ({ spec }: Host) => [spec?.raid, spec?.firmware];
  return isDeepStrictEqual(settings(before), settings(after)) ? undefined : 'preparation';
}

function deletionReason(host: Host): BootReason | undefined {
  const provisioned = ['provisioned', 'provisioning'].includes(stateOf(host));
  return provisioned && cleans(host) && !isSuspended(host) ? 'deprovisioning' : undefined;
}

export function bootReason(stored: Host | undefined, after: Host | undefined): BootReason | undefined {
  if (!after) return stored && deletionReason(stored);
  if (isSuspended(after)) return undefined;
  const resumes = stored !== undefined && isSuspended(stored);
  if (isBeingDeleted(after)) return resumes ? deletionReason(after) : undefined;
  const before = resumes ? asLastSeen(stored) : stored;
  if (forcesReboot(before, after)) return 'reboot';
  if (provisions(before, after)) return 'provisioning';
  if (inspects(before, after)) return 'inspection';
  return before && changeReason(before, after);
}
