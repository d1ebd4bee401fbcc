/** What a command's use case is given. All of it works with the user's own rights. */
import type { Ref } from '../core/names.ts';
import type { KubeObject } from '../core/objects.ts';
import { sourceOf, type Settings } from '../core/values/settings.ts';
import type { Patch } from './cluster.ts';
import type { Facts, Key, Scope } from './facts.ts';
import type { Installation } from './installation.ts';
import type { Resource } from './resources.ts';

export interface Discovery {
  /** Every kind that can be listed. */
  readonly resources: readonly Resource[];
  readonly failures: readonly { readonly group: string; readonly why: string }[];
}

export interface UserApi {
  discover(): Promise<Discovery>;
  /** Fresh answers, for a command that looks again. */
  live(): Facts;
  /** Visits objects one by one and keeps none, for kinds of which a cluster has too many to list. They come untrimmed. */
  scan<T extends KubeObject>(scope: Scope<T>, visit: (object: T) => void): Promise<void>;
  /** A merge patch. Returns the warnings of the API server and its webhooks. */
  patchAsUser(resource: Resource, key: Key, patch: Patch, options?: { dryRun: boolean }): Promise<string[]>;
  podLog(pod: Ref, previous: boolean, onLine: (line: string) => void): Promise<void>;
  /** The API server's own clock, to the second. */
  serverTime(): Promise<number>;
  serverVersion(): Promise<string | undefined>;
}

export interface CommandContext {
  /** The API server's URL. */
  readonly server: string;
  readonly api: UserApi;
  readonly facts: Facts;
  readonly installation: Installation;
  /** The installed values, unless the user is trying others. */
  readonly settings: Settings;
  /** What could not be read of those settings. */
  readonly notChecked: readonly string[];
  /** Set if their default source may be another secret than the one that is meant. */
  readonly isSourceUnknown?: boolean;
}

export function requireSource({ settings, isSourceUnknown, notChecked }: CommandContext): Ref {
  if (isSourceUnknown) {
    throw new Error(`cannot tell which secret is the source. Not checked: ${notChecked.join()}`);
  }
  const source = sourceOf(settings);
  if (!source) throw new Error('the values name no source: with openshift: false, set pullSecret.source');
  return source;
}

const MOST_NAMESPACES = 10;

/** A few namespaces are listed one by one, which needs no wider right. For more, one list of all is cheaper. */
export const namespacesToScan = (
  names: readonly (string | undefined)[],
  isWide = false,
): readonly (string | undefined)[] =>
  isWide || names.length > MOST_NAMESPACES ? [undefined] : [...new Set(names)];
