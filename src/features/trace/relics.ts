/** What only remembers a credential. Nothing pulls with it, so it holds up no revocation. */
import { Type } from '@sinclair/typebox';
import { Check } from '@sinclair/typebox/value';
import { conditionOf, type KubeObject, type Pod, type Secret } from '../../core/objects.ts';
import { hasFinished } from '../../core/pods.ts';
import type { Settings } from '../../core/values/settings.ts';
import { machineConfigs, qualifiedName, type Resource } from '../../runtime/resources.ts';
import { isHelmRelease } from '../keepers/core/table.ts';

const ScaledDown = Type.Object({
  spec: Type.Object({ replicas: Type.Literal(0) }),
  status: Type.Optional(Type.Object({ replicas: Type.Optional(Type.Literal(0)) })),
});
const isScaledDown = (object: KubeObject) => Check(ScaledDown, object);

const hasEnded = (object: KubeObject, ...types: string[]) =>
  types.some((type) => conditionOf(object as Pod, type)?.status === 'True');
const isRunOver = (object: KubeObject) =>
  ['True', 'False'].includes(conditionOf(object as Pod, 'Succeeded')?.status ?? '');
/** Labels alone do not make it one. A failed revision stays so after later upgrades, and its objects are searched too. */
const isOldRelease = (object: Secret) =>
  isHelmRelease(object) &&
  Object.keys(object.data ?? {}).join() === 'release' &&
  ['superseded', 'uninstalled', 'failed'].includes(object.metadata.labels?.status ?? '');

const NO_ROLLBACK = 'nothing pulls with an old revision, but do not roll back to it';
const NO_RERUN = 'it has finished, but do not run it again as it is';

/** By `plural.group`: what makes one a relic, and what to say of it. */
const RELICS = new Map<string, [is: (object: KubeObject, settings: Settings) => boolean, note: string]>([
  ['secrets', [isOldRelease, NO_ROLLBACK]],
  ['configmaps', [isOldRelease, NO_ROLLBACK]],
  ['replicasets.apps', [isScaledDown, NO_ROLLBACK]],
  ['replicationcontrollers', [isScaledDown, NO_ROLLBACK]],
  ['controllerrevisions.apps', [() => true, NO_ROLLBACK]],
  ['pods', [hasFinished, NO_RERUN]],
  ['jobs.batch', [(job) => hasEnded(job, 'Complete', 'Failed'), NO_RERUN]],
  [
    'builds.build.openshift.io',
    [(build) => hasEnded(build, 'Complete', 'Failed', 'Error', 'Cancelled'), NO_RERUN],
  ],
  ['taskruns.tekton.dev', [isRunOver, NO_RERUN]],
  ['pipelineruns.tekton.dev', [isRunOver, NO_RERUN]],
  ['events', [() => true, 'it only tells of the past']],
  [
    qualifiedName(machineConfigs),
    [
      ({ metadata }, { openshift }) => openshift && metadata.name.startsWith('rendered-'),
      'a rendered configuration counts only while a pool or a node has it, and then that is listed',
    ],
  ],
]);

/** Undefined if it is in use, or may be. */
export function whyRelic(resource: Resource, object: KubeObject, settings: Settings): string | undefined {
  const [isRelic, note] = RELICS.get(qualifiedName(resource)) ?? [];
  return isRelic?.(object, settings) ? note : undefined;
}
