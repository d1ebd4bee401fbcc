import type { Format } from './credentials/auth-file.ts';
import { GLOBAL_SECRET, type Ref } from './names.ts';
import type { Selector } from './selector.ts';
import type { Mode } from './verdict.ts';

export type WorkloadKind = 'Deployment' | 'StatefulSet' | 'DaemonSet';

/** A secret that follows the global pull secret. */
export interface Dependent {
  readonly name: string;
  readonly namespaces?: readonly string[];
  readonly namespaceSelector?: Selector;
  /** `machine-api` is the built-in copy's: an Opaque secret that holds base64 text. */
  readonly format: Format | 'machine-api';
  readonly registries: readonly string[];
  readonly mergeWith: readonly Ref[];
  readonly adopt: boolean;
  readonly serviceAccounts: readonly string[];
  readonly restart: readonly { readonly kind: WorkloadKind; readonly name: string }[];
}

/** The Helm values that the program reads, with their defaults filled in. */
export interface Settings {
  readonly openshift: boolean;
  readonly pullSecret: { readonly mode: Mode; readonly source?: Ref };
  readonly machineOSConfig: { readonly enabled: boolean; readonly mode: Mode };
  readonly bareMetal: { readonly enabled: boolean; readonly mode: Mode };
  readonly anonymousRegistries: readonly string[];
  readonly machinePools: { readonly namespaces: readonly string[]; readonly settleSeconds: number };
  readonly dependents: readonly Dependent[];
  readonly tls: {
    readonly mode: 'self-managed' | 'service-ca' | 'cert-manager';
    readonly lifetimeSeconds: number;
  };
  readonly watchSeconds: number;
  readonly drainSeconds: number;
}

export const guardsHosts = ({ openshift, bareMetal }: Settings): boolean => openshift && bareMetal.enabled;

export const guardsMachineOSConfigs = ({ openshift, machineOSConfig }: Settings): boolean =>
  openshift && machineOSConfig.enabled;

/** The secret that all others follow. Undefined on plain Kubernetes, unless the values name one. */
export const sourceOf = ({ openshift, pullSecret }: Settings): Ref | undefined =>
  openshift ? GLOBAL_SECRET : pullSecret.source;
