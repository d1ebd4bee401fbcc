/** A MachinePool or a MachineDeployment, as the planner sees either. */
import { ANNOTATION } from '../../../core/names.ts';
import {
  annotation,
  conditionOf,
  type AWSMachinePool,
  type KubeObject,
  type MachineGroup,
} from '../../../core/objects.ts';
import { sh } from '../../../core/text.ts';

export interface Pool {
  readonly object: KubeObject;
  readonly clusterName: string;
  /** What its bootstrap data comes from. When this changes, Cluster API replaces the instances by itself. */
  readonly subject: string;
  readonly replicas: number;
  /** Undefined while they are not listed. */
  readonly instances?: readonly string[];
  /** How many of its nodes are Ready. */
  readonly ready: number;
  /** Every replica is a Ready node. */
  readonly isWorking: boolean;
}

/** What a provider says of the object through which a pool is rolled. */
export interface InfraPool {
  readonly rolls: 'when asked' | 'by itself' | 'never';
  readonly object?: KubeObject;
  /** The request for a roll that the object holds. */
  readonly request?: string;
  /** The request that the provider's controller last acted on. */
  readonly accepted?: string;
  /** As the provider listed them at its last look, which is also when it accepts a request. */
  readonly instances?: readonly string[];
  /** The settings whose change makes the provider roll the pool unasked, and when they were last written. */
  readonly launch?: { readonly value: string; readonly at?: number };
  /** What the provider says is wrong. */
  readonly complaint?: string;
  /** The command by which an admin makes this request. */
  readonly commandFor?: (request: string) => string;
}

export const isOptedIn = (pool: KubeObject): boolean =>
  annotation(pool, ANNOTATION.refreshOnChange) === 'true';

export const isPaused = (object: (KubeObject & { spec?: object }) | undefined): boolean =>
  annotation(object, 'cluster.x-k8s.io/paused') !== undefined ||
  Reflect.get(object?.spec ?? {}, 'paused') === true;

export const isV1beta1 = ({ apiVersion }: KubeObject): boolean => apiVersion?.endsWith('/v1beta1') ?? false;

/** A controller writes the spec before the status, which until then is about other instances. */
export const isObserved = ({
  metadata,
  status,
}: KubeObject & { status?: { observedGeneration?: number } }): boolean =>
  (status?.observedGeneration ?? Infinity) >= (metadata.generation ?? 0);

/** The start of a command about this object. */
export const kubectl = (
  verb: string,
  { kind = '', metadata: { namespace = '', name } }: KubeObject,
): string => sh`kubectl -n ${namespace} ${verb} ${kind.toLowerCase()} ${name}`;

export const mergePatch = (object: KubeObject, patch: object): string =>
  kubectl('patch', object) + sh` --type merge -p ${JSON.stringify(patch)}`;

/** What the first of these conditions that is False says. */
export function complaintIn(
  object: AWSMachinePool | MachineGroup,
  types: readonly string[],
): string | undefined {
  const failed = types.map((type) => conditionOf(object, type)).find((each) => each?.status === 'False');
  return failed?.message || failed?.reason;
}
