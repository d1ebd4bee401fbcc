/** The image service also reads its node's registries.conf once, when its container starts. This remembers which. */
import { Type, type Static } from '@sinclair/typebox';

const Sighting = Type.Object({
  /** Of the mirrors that a container's node had when it was first seen running. */
  digest: Type.String(),
  /** With those, its boot images cannot pull the agent. */
  strands: Type.Optional(Type.Boolean()),
  /** It may have started before that. One that is `inherited` is not restarted for it, since an upgrade restarts nothing. */
  doubt: Type.Optional(Type.Union([Type.Literal('unseen'), Type.Literal('inherited')])),
});

export const MirrorHistory = Type.Object({
  /** A digest of the mirrors that the service's node had when it was last looked at. */
  seen: Type.String(),
  containers: Type.Record(Type.String(), Sighting),
});
export type MirrorHistory = Static<typeof MirrorHistory>;

/** What a container's node has now. */
export interface NodeMirrors {
  /** Empty if it has no mirrors. */
  readonly digest: string;
  /** The latest time at which it can have taken them. */
  readonly tookAt?: number;
  /** It has yet to take the current mirror sets. */
  readonly isBehind: boolean;
  /** The stored pull secret covers the agent image with the current sets, and not with these mirrors. */
  readonly strandsAgent: boolean;
  /** The same may hold of another node of its pool, where a new pod could start. */
  readonly poolStrandsAgent: boolean;
}

interface Container {
  readonly id: string;
  readonly startedAt: number;
  readonly node?: NodeMirrors;
  /** A release that did not record mirrors has seen it. */
  readonly isInherited: boolean;
}

export interface MirrorAssessment {
  readonly record?: MirrorHistory;
  readonly state: 'current' | 'old' | 'unsure';
  /** The containers that a restart would help, now or once their node has caught up. */
  readonly stale: readonly string[];
  /** No host can boot until then. */
  readonly isUrgent?: boolean;
}

function firstSight(
  before: MirrorHistory | undefined,
  { startedAt, isInherited }: Container,
  { digest, tookAt = Infinity, strandsAgent }: NodeMirrors,
): Static<typeof Sighting> {
  if (strandsAgent) return { digest, strands: true };
  // If nothing has changed since the last look, no clock is needed, which also rules out a loop of restarts.
  if (digest === (before?.seen ?? '') || startedAt > tookAt) return { digest };
  return { digest, doubt: isInherited && !before ? 'inherited' : 'unseen' };
}

export function assessMirrors(
  before: MirrorHistory | undefined,
  containers: readonly Container[],
): MirrorAssessment {
  const judged = containers.flatMap((container) => {
    const { id, node } = container;
    if (!node) return [];
    const read = before?.containers[id] ?? firstSight(before, container, node);
    return [{ id, node, read, isOld: node.isBehind || read.digest !== node.digest }];
  });
  const [first] = judged;
  if (!first) return { record: before, state: 'current', stale: [] };
  const isUnsure = judged.some(({ read }) => read.doubt);
  return {
    record: {
      seen: first.node.digest,
      containers: Object.fromEntries(judged.map(({ id, read }) => [id, read])),
    },
    state: judged.some(({ isOld }) => isOld) ? 'old' : isUnsure ? 'unsure' : 'current',
    isUrgent: judged.some(({ isOld, read }) => isOld && read.strands),
    stale: judged.filter(({ isOld, read }) => isOld || read.doubt === 'unseen').map(({ id }) => id),
  };
}
