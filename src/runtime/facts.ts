import type { KubeObject } from '../core/objects.ts';
import type { Resource } from './resources.ts';

export interface Key {
  readonly name: string;
  readonly namespace?: string;
}

/** Some objects of one kind. Without a namespace, from all of them. */
export interface Scope<T extends KubeObject = KubeObject> extends Partial<Key> {
  readonly resource: Resource<T>;
  /** `key=value`. */
  readonly label?: string;
  /** For secrets. */
  readonly type?: string;
}

/** It is narrowed by nothing, or only by a namespace. */
export const isUnfiltered = ({ name, label, type }: Scope): boolean => !(name ?? label ?? type);

/**
 * How every rule reads the cluster, whether from a cache, the API server or files. A kind that the cluster
 * does not serve has no objects. One Facts is short-lived, so what is derived from it may be remembered.
 */
export interface Facts {
  get<T extends KubeObject>(resource: Resource<T>, key: Key): Promise<T | undefined>;
  list<T extends KubeObject>(scope: Scope<T>): Promise<readonly T[]>;
}

export const scopeName = ({ resource, namespace = '*', name = '*', label: selector, type }: Scope): string =>
  [`${resource.plural} ${namespace}/${name}`, selector, type].filter(Boolean).join(' ');
