/** When a stale image service is restarted. The reconciler, `status` and the previews all ask here. */
import { someOf } from '../../../core/text.ts';

/** Each completes "it is restarted, since". */
export const STALENESS = {
  agent: 'it has an old credential for the agent image',
  other: 'it has an old pull secret',
  mirrors: 'it started before its node had the current mirror sets',
  unsure: "it may have read the copy before the copy's last write",
} as const;
export type Staleness = keyof typeof STALENESS;

/** Twice what Ironic allows for a boot. */
const LONGEST_WAIT_MS = 3_600_000;

export interface RestartPolicy {
  readonly reason: string;
  /** The restart may come only while no host is running the agent. */
  readonly needsIdleHosts: boolean;
  /** The hosts that it waits for now. */
  readonly waitsFor: readonly string[];
  /** The rule, whatever the hosts are doing. */
  readonly when: string;
  readonly isDue: boolean;
}

interface Circumstances {
  /** A boot would fail as things are. */
  readonly isUrgent: boolean;
  readonly busyHosts: readonly { readonly id: string; readonly startedAt?: number }[];
  /** A new container would have neither a credential for the agent image nor a mirror of it. */
  readonly awaitsMirrors: boolean;
  readonly waitingSince: number;
  readonly now: number;
}

/**
 * A restart gives every boot image a new URL, which can break a boot in flight. That is worth it only if the
 * boot would fail anyway.
 */
export function restartPolicy(staleness: Staleness, circumstances: Circumstances): RestartPolicy {
  const { isUrgent, busyHosts, awaitsMirrors, waitingSince, now } = circumstances;
  const reason = STALENESS[staleness];
  if (awaitsMirrors) {
    const when = 'when the masters have the current mirror sets';
    return { reason, needsIdleHosts: false, waitsFor: [], when, isDue: false };
  }
  if (isUrgent) {
    const when = staleness === 'agent' ? "at once, since the agent image's credential changes" : 'at once';
    return { reason, needsIdleHosts: false, waitsFor: [], when, isDue: true };
  }
  const waitsFor = busyHosts
    .filter(({ startedAt = now }) => now - Math.min(startedAt, waitingSince) < LONGEST_WAIT_MS)
    .map(({ id }) => id);
  const when = 'when no host is running the agent, or after an hour';
  return { reason, needsIdleHosts: true, waitsFor, when, isDue: waitsFor.length === 0 };
}

export const describeWait = ({ when, waitsFor }: RestartPolicy): string =>
  waitsFor.length > 0 ? `${when} (it waits for ${someOf(waitsFor, 5)})` : when;
