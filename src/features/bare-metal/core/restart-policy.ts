/** When a stale image service is restarted. The reconciler, `status` and the previews all ask here. */

/** Each completes "it is restarted, since". */
export const STALENESS = {
  agent: 'it has an old credential for the agent image',
  other: 'it has an old pull secret',
  unsure: "it may have read the copy before the copy's last write",
} as const;

export type Staleness = keyof typeof STALENESS;

export interface RestartPolicy {
  readonly reason: string;
  /** The restart may come only while no host is running the agent. */
  readonly needsIdleHosts: boolean;
  /** How many hosts it waits for now. */
  readonly waitsFor: number;
  /** The rule, whatever the hosts are doing. */
  readonly when: string;
}

/**
 * A restart gives every boot image a new URL, which can break a boot in flight. That is worth it only if the
 * boot would fail anyway.
 */
export function restartPolicy(staleness: Staleness, busyHosts: number): RestartPolicy {
  const needsIdleHosts = staleness !== 'agent';
  return {
    reason: STALENESS[staleness],
    needsIdleHosts,
    waitsFor: needsIdleHosts ? busyHosts : 0,
    when: needsIdleHosts
      ? 'when no host is running the agent'
      : "at once, since the agent image's credential changes",
  };
}
