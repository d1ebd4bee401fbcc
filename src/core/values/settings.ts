import type { Static } from '@sinclair/typebox';
import { GLOBAL_SECRET, sameRef, type Ref } from '../names.ts';
import type { KubeObject } from '../objects.ts';
import type { ServerValues } from './schema.ts';

type Parsed = Static<typeof ServerValues>;
type Declared = Parsed['dependents'][number];

/** A secret that follows the source. */
export interface Dependent extends Omit<Declared, 'format'> {
  /** Only the built-in copy has the format `machine-api`: an Opaque secret that holds base64 text. */
  readonly format: Declared['format'] | 'machine-api';
}

export type WorkloadKind = Dependent['restart'][number]['kind'];

/** The Helm values that the program reads, with their defaults filled in. */
export interface Settings extends Omit<Parsed, 'dependents'> {
  readonly dependents: readonly Dependent[];
  /** Only in a file of the user's. */
  readonly admissionPolicy?: { readonly enabled?: boolean };
}

export const guardsHosts = ({ openshift, bareMetal }: Settings): boolean => openshift && bareMetal.enabled;

export const guardsMachineOSConfigs = ({ openshift, machineOSConfig }: Settings): boolean =>
  openshift && machineOSConfig.enabled;

/** The secret that all others follow. Undefined on plain Kubernetes, unless the values name one. */
export const sourceOf = ({ openshift, pullSecret }: Settings): Ref | undefined =>
  openshift ? GLOBAL_SECRET : pullSecret.source;

export function isSource({ metadata }: KubeObject, settings: Settings): boolean {
  const source = sourceOf(settings);
  return source !== undefined && sameRef(metadata, source);
}

export const isMergedWith = (secret: Parameters<typeof sameRef>[0], { dependents }: Settings): boolean =>
  dependents.some(({ mergeWith }) => mergeWith.some((ref) => sameRef(secret, ref)));

/** For the commands that are printed. */
export const clientFor = ({ openshift }: Settings): string => (openshift ? 'oc' : 'kubectl');
