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
  'pool-rolled': 'Normal',
  'roll-done': 'Normal',
  'record-unreadable': 'Warning',
  'record-repaired': 'Warning',
  'key-created': 'Normal',
  'certificate-changed': 'Normal',
  'ca-bundle-published': 'Normal',
} as const;

export interface Action {
  readonly action: keyof typeof ACTIONS;
  readonly resource: Resource;
  readonly object: KubeObject;
  readonly message: string;
  /** More fields for the audit line. */
  readonly details?: Readonly<Record<string, unknown>>;
}

export interface EventRecorder {
  /** An audit line. */
  log(action: Action): void;
  /** An Event and an audit line, once for each dedupKey, however many replicas see it and however often. */
  emit(action: Action, dedupKey: string): void;
}

/** What the features count for the metrics. */
export interface Gauges {
  readonly staleDependents: Set<string>;
  readonly failingConfigs: Set<string>;
}
