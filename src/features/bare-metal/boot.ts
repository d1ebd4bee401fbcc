import { orNothing, tryRead, Unreadable } from '../../core/fact.ts';
import { finding, notChecked, type Finding } from '../../core/findings.ts';
import { ANNOTATION, GLOBAL_SECRET, MACHINE_API_COPY, namespacedName } from '../../core/names.ts';
import { annotation, type Host } from '../../core/objects.ts';
import { messageOf } from '../../core/text.ts';
import type { Write } from '../../core/verdict.ts';
import { ANSWER_BY_MS, READ_TIMEOUT_MS, type Effects } from '../../runtime/admission.ts';
import { failedWith } from '../../runtime/cluster.ts';
import { withTimeout } from '../../runtime/limiter.ts';
import { secrets } from '../../runtime/resources.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { readState, type State } from '../../runtime/state.ts';
import type { DependentsFeature } from '../dependents/feature.ts';
import { observeImageService } from './observation.ts';
import { isReady } from './pods.ts';
import { isServed, readBootReason } from './rule.ts';

export interface BootContext {
  readonly runtime: Runtime;
  readonly refreshCopy: DependentsFeature['refreshMachineApiCopy'];
  readonly sightings: ReadonlyMap<string, string>;
}

const staleCopy = (why: string) => [
  finding('copy-stale', `${namespacedName(MACHINE_API_COPY)} is not fresh: ${why}`),
];

async function freshenCopy(context: BootContext, dryRun: boolean, retries = 1): Promise<Finding[]> {
  try {
    const facts = context.runtime.cluster.live(READ_TIMEOUT_MS);
    const { state = 'fresh', waitMs } = await context.refreshCopy(facts, dryRun);
    if (state === 'fresh') return [];
    return staleCopy(waitMs ? 'a change to the pull secret is under way' : `it is ${state}`);
  } catch (error) {
    return failedWith(error, 409) && retries > 0
      ? freshenCopy(context, dryRun, retries - 1)
      : staleCopy(messageOf(error));
  }
}

async function checkService({ runtime, sightings }: BootContext): Promise<Finding[]> {
  const { cluster, settings, namespace } = runtime;
  const facts = cluster.live(READ_TIMEOUT_MS);
  const observe = (state: State) =>
    observeImageService(settings, { state, facts, background: cluster.cached(), sightings });
  const service = await tryRead(readState(facts, namespace).then(observe));
  if (service instanceof Unreadable) return [notChecked('the image service', service)];
  if (!service) return [];
  if (!service.pods.some(isReady)) {
    return [
      finding(
        'image-service-down',
        'the image service is not running or not ready, so this host has no boot image',
      ),
    ];
  }
  const message = `the image service has not restarted yet, and ${service.policy?.reason ?? ''}`;
  return service.policy ? [finding('image-service-stale', message)] : [];
}

/** Makes the copy fresh before a write that boots the agent returns, and warns of whatever is still stale. */
export async function prepareBoot(
  context: BootContext,
  write: Write<Host>,
  arrivedAt: number,
): Promise<Effects> {
  const { after, dryRun } = write;
  const { settings, cluster } = context.runtime;
  const boots = await readBootReason(write, settings, cluster.cached());
  if (!boots) return { warnings: [], details: {} };
  const prepare = async () => [...(await freshenCopy(context, dryRun)), ...(await checkService(context))];
  const warnings = await withTimeout(arrivedAt + ANSWER_BY_MS - Date.now(), prepare());
  const revision = /^\d+$/.exec(annotation(after, ANNOTATION.hostRevision) ?? '')?.[0];
  return {
    warnings: warnings ?? staleCopy('the cluster did not answer in time'),
    details: { boots, revision },
  };
}

/** The annotations that the mutating webhook sets on this write, if any. */
export async function hostStamp(
  write: Write<Host>,
  { settings, cluster }: Runtime,
): Promise<Record<string, string> | undefined> {
  const facts = cluster.cached();
  if (!(await readBootReason(write, settings, facts)) || !(await isServed(write, facts))) return undefined;
  const source = await orNothing(cluster.live(READ_TIMEOUT_MS).get(secrets, GLOBAL_SECRET));
  const revision = source?.metadata.resourceVersion;
  return revision === undefined ? undefined : { [ANNOTATION.hostRevision]: revision };
}
