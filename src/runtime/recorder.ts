import type { KubeObject } from '../core/objects.ts';
import type { Resource } from './resources.ts';

/** Every thing that the reconciler does or declines to do, and whether its Event is a warning. docs/audit.md lists them. */
export const ACTIONS = {
  'source-stored': 'Normal',
  'source-deleted': 'Warning',
  'source-unusable': 'Warning',
  'dependent-created': 'Normal',
  'dependent-repaired': 'Normal',
  'dependent-removed': 'Normal',
  'dependent-failing': 'Warning',
  'dependent-left-behind': 'Warning',
  'values-pending': 'Normal',
  'values-unreadable': 'Warning',
  'account-linked': 'Normal',
  'account-unlinked': 'Normal',
  'workload-recorded': 'Normal',
  'workload-restarted': 'Normal',
  'workload-waiting': 'Normal',
  'image-service-restarted': 'Normal',
  'image-service-waiting': 'Normal',
  'host-at-risk': 'Warning',
  'node-credentials-delivered': 'Normal',
  'config-failing': 'Warning',
  'config-passing': 'Normal',
  'bootstrap-recorded': 'Normal',
  'bootstrap-changed': 'Normal',
  'bootstrap-change-undone': 'Normal',
  'bootstrap-not-understood': 'Warning',
  'bootstrap-forgotten': 'Normal',
  'bootstrap-frozen': 'Warning',
  'roll-waiting': 'Normal',
  'roll-unsupported': 'Warning',
  'roll-by-provider': 'Normal',
  'roll-not-needed': 'Normal',
  'pool-rolled': 'Normal',
  'roll-stalled': 'Warning',
  'roll-done': 'Normal',
  'pool-stale': 'Warning',
  'admission-off': 'Warning',
  'sync-denied': 'Warning',
  'write-refused': 'Warning',
  'credential-expiring': 'Warning',
  'record-unreadable': 'Warning',
  'record-repaired': 'Warning',
  'key-created': 'Normal',
  'certificate-changed': 'Normal',
  'ca-bundle-published': 'Normal',
} as const;

export type Action = keyof typeof ACTIONS;

/** More fields for the audit line. */
type Details = Readonly<Record<string, unknown>>;

/** Records what is done to one object. */
export interface Recorder {
  /** An audit line. */
  log(action: Action, message: string, details?: Details): void;
  /** An Event and an audit line, once for each dedupKey, however many replicas see it and however often. */
  emit(action: Action, message: string, dedupKey?: string, details?: Details): void;
}

/** The dedupKey for a trouble that lasts, since the API server keeps an Event for only an hour. */
export const hourly = (): string => new Date().toISOString().slice(0, 13);

export type RecorderFor = (resource: Resource, object: KubeObject) => Recorder;

/** What the features count, each with its metric's name and help. */
export const GAUGES = {
  staleDependents: ['stale_dependents', 'Dependents that do not hold what the stored pull secret says.'],
  failingConfigs: ['failing_machineosconfigs', 'Stored MachineOSConfigs that would be denied now.'],
  stalledRolls: ['stalled_rolls', 'Rolls of Cluster API pools that make no progress.'],
  stalePools: ['stale_pools', 'MachineConfigPools that have not finished taking the stored credentials.'],
  missingWebhooks: [
    'missing_webhook_configurations',
    "Those of pullguard's webhook configurations that are gone.",
  ],
  deniedWriters: [
    'denied_syncs',
    'Objects of which pullguard has been denying a repeated or automated update.',
  ],
  refusedWrites: ['refused_writes', 'Restarts and rolls whose writes the API server refuses.'],
  expiringCredentials: ['expiring_credentials', 'Tokens that have expired, or soon will.'],
} as const;

/** Each holds the names of what it counts. */
export type Gauges = Readonly<Record<keyof typeof GAUGES, Set<string>>>;

export const newGauges = (): Gauges =>
  Object.fromEntries(Object.keys(GAUGES).map((key) => [key, new Set<string>()])) as Gauges;

/** For a gauge that is counted whole each time. */
export function setGauge(gauge: Set<string>, names: readonly string[]): void {
  gauge.clear();
  for (const name of names) gauge.add(name);
}
