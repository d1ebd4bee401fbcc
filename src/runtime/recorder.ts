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

export type RecorderFor = (resource: Resource, object: KubeObject) => Recorder;

/** What the features count for the metrics. */
export interface Gauges {
  readonly staleDependents: Set<string>;
  readonly failingConfigs: Set<string>;
  readonly stalledRolls: Set<string>;
}
