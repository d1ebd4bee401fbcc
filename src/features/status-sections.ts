import type { StatusSection } from '../runtime/status.ts';
import { imageServiceStatus } from './bare-metal/status.ts';
import { dependentsStatus, leftBehindStatus } from './dependents/status.ts';
import { machineConfigPoolsStatus } from './machine-config-pools/status.ts';
import { machineOSConfigsStatus, nodeDeliveryStatus } from './machine-os-config/status.ts';
import { machinePoolsStatus } from './machine-pools/status.ts';
import { mirrorSetsStatus } from './mirror-sets/status.ts';
import { pullSecretStatus } from './pull-secret/status.ts';

/** In the order of the screen. Sections with one key share their place in the report. */
export const STATUS_SECTIONS: readonly StatusSection[] = [
  pullSecretStatus,
  mirrorSetsStatus,
  machineConfigPoolsStatus,
  dependentsStatus,
  nodeDeliveryStatus,
  imageServiceStatus,
  machineOSConfigsStatus,
  machinePoolsStatus,
  leftBehindStatus,
];
