/** Whether a BareMetalHost is running the Ironic agent, since when, and what helps if it hangs. */
import { ANNOTATION } from '../../../core/names.ts';
import { annotation, timeOf, type Host } from '../../../core/objects.ts';
import { sh } from '../../../core/text.ts';
import { cleans, forcedReboots, RETRIABLE, hostState } from './agent-boot.ts';

const AGENT_STATES = ['inspecting', 'preparing', 'provisioning', 'deprovisioning'];
/** A step that has failed, or waits for its turn, stays in its state with no agent running. */
const IDLE = ['error', 'delayed', 'detached'];
/** The steps that `status.operationHistory` has, with their keys. */
const OPERATIONS = new Map([
  ['inspecting', 'inspect'],
  ['provisioning', 'provision'],
  ['deprovisioning', 'deprovision'],
]);

const isBeingServiced = ({ status }: Host) => status?.operationalStatus === 'servicing';

export const isRunningAgent = (host: Host): boolean =>
  isBeingServiced(host) ||
  (AGENT_STATES.includes(hostState(host)) && !IDLE.includes(host.status?.operationalStatus ?? ''));

/** The history has no start for a retry, a preparation or a servicing. Each of those begins with a change of status. */
export function agentStartedAt(host: Host): number | undefined {
  const { operationHistory, errorCount, lastUpdated } = host.status ?? {};
  const start = errorCount ? undefined : operationHistory?.[OPERATIONS.get(hostState(host)) ?? '']?.start;
  return timeOf(start ?? lastUpdated);
}

/** Changes when the host goes on to another step, or starts this one again. */
export const attemptOf = (host: Host): string =>
  [
    hostState(host),
    host.status?.errorCount,
    annotation(host, ANNOTATION.hostRevision),
    ...forcedReboots(host),
  ].join(' ');

const RETRIES_ITSELF = 'times out after 30 minutes, and the operator tries again';

export function recoveryAdvice(host: Host): string {
  const { namespace = '', name } = host.metadata;
  if (isBeingServiced(host)) {
    return `Do not reboot it while it is being serviced. A step that hangs ${RETRIES_ITSELF}`;
  }
  if (!RETRIABLE.includes(hostState(host))) {
    return `Wait, since a reboot does nothing while it is ${hostState(host)}. A step that hangs ${RETRIES_ITSELF}`;
  }
  const cleaning =
    hostState(host) === 'provisioning' && cleans(host)
      ? `It may first clean its disks, which cannot be retried: that ${RETRIES_ITSELF}. `
      : '';
  return (
    `${cleaning}If it hangs, retry the step once the image service has restarted (4.13 and later; never once the step is done): ` +
    sh`oc -n ${namespace} annotate baremetalhost ${name} ${'reboot.metal3.io={"force":true}'}`
  );
}
