/**
 * Whether a workload needs a restart. Its pods are taken to hold what our own record says: the annotations on
 * the workload come and go with exports, rollbacks and GitOps tools, so they decide only where we have no record.
 */
import { Type, type Static } from '@sinclair/typebox';
import { claimOn, takeoverDelay } from '../../../core/claims.ts';
import { Digest, sameKey } from '../../../core/digest.ts';
import { parseAs } from '../../../core/encoding.ts';
import { ANNOTATION } from '../../../core/names.ts';
import { annotation, createdAt, dataWrittenAt, type Secret, type Workload } from '../../../core/objects.ts';

const Revision = Type.Object({
  /** The copy's name. */
  name: Type.String(),
  content: Type.String(),
  /** For a copy that merges secrets: a digest of each one that exists, and of the source's share. */
  inputs: Type.Optional(Type.Array(Type.String())),
});
type Revision = Static<typeof Revision>;

export const WorkloadRecord = Type.Object({
  /** The start of the workload's UID. Without one, the record says what a workload created now would get. */
  uid: Type.Optional(Type.String()),
  holds: Type.Array(Revision),
  /** The latest `restarted-at` that `holds` accounts for. */
  restartedAt: Type.Optional(Type.Number()),
  claim: Type.Optional(Type.Number()),
});
export type WorkloadRecord = Static<typeof WorkloadRecord>;

const Published = Type.Record(Type.String(), Digest);

/** One copy that lists the workload. */
export interface CopyFacts {
  readonly name: string;
  readonly secret?: Secret;
  /** What it should hold. Undefined while it is held as it is, or cannot be written. */
  readonly wanted?: Revision;
  readonly fresh: boolean;
  /** A secret that it merges with does not exist. */
  readonly incomplete: boolean;
}

export interface RestartFacts {
  readonly workload?: Workload;
  readonly record?: WorkloadRecord;
  readonly copies: readonly CopyFacts[];
  readonly now: number;
}

interface RestartPlan {
  /** To be stored first. */
  readonly record?: WorkloadRecord;
  /** The record once the pod template has been changed. Undefined unless that is due now. */
  readonly restart?: WorkloadRecord;
  readonly delayMs?: number;
  /** Why a restart that is needed is not due. */
  readonly waitsFor?: 'copy' | 'resume';
}

const revisionIn = (record: WorkloadRecord | undefined, name: string) =>
  record?.holds.find((each) => each.name === name);

/** The value of the annotation `credential-revisions`. */
export const publish = ({ holds }: WorkloadRecord): string =>
  JSON.stringify(Object.fromEntries(holds.map(({ name, content }) => [name, content])));

function publishedOn(workload: Workload, name: string): Revision | undefined {
  const published = parseAs(Published, annotation(workload, ANNOTATION.credentialRevisions)) ?? {};
  const content = new Map(Object.entries(published)).get(name);
  return content === undefined ? undefined : { name, content };
}

export const isPublishedOn = (workload: Workload | undefined, { holds }: WorkloadRecord): boolean =>
  workload !== undefined &&
  holds.every(({ name, content }) => publishedOn(workload, name)?.content === content);

const restartedAtOf = ({ spec }: Workload): number =>
  Date.parse(spec?.template?.metadata?.annotations?.[ANNOTATION.restartedAt] ?? '') || 0;

/** The copies whose content differs between two records. */
export const changedCopies = (before: WorkloadRecord, after: WorkloadRecord): string[] =>
  after.holds.flatMap(({ name, content }) => (revisionIn(before, name)?.content === content ? [] : [name]));

/** Both times are the API server's, in whole seconds. */
function wasCreatedAfterWrite(workload: Workload, copy: Secret): boolean {
  const madeAt = createdAt(workload) ?? NaN;
  const writtenAt = dataWrittenAt(copy);
  // A write during admission means that we were up, and would have recorded a workload that came before it.
  return annotation(copy, ANNOTATION.pendingWrite)
    ? madeAt >= (writtenAt ?? 0)
    : madeAt > (writtenAt ?? Infinity);
}

/** What a workload that we have not seen before started with. Undefined if nothing says. */
function startedWith(workload: Workload, record: WorkloadRecord | undefined, copy: CopyFacts) {
  return copy.fresh && copy.secret && wasCreatedAfterWrite(workload, copy.secret)
    ? copy.wanted
    : (revisionIn(record, copy.name) ?? publishedOn(workload, copy.name));
}

/** A pod template that is newer than the record is a restart whose record was never written. */
function heldSince(workload: Workload, record: WorkloadRecord, { name, wanted }: CopyFacts) {
  const recorded = revisionIn(record, name);
  if (restartedAtOf(workload) <= (record.restartedAt ?? 0)) return recorded;
  const published = publishedOn(workload, name);
  const isCredible = record.claim !== undefined || published?.content === wanted?.content;
  return published && isCredible && published.content !== recorded?.content ? published : recorded;
}

/** A restart gains nothing from a merged secret that has only gone, and is often about to be created again. */
function needsRestart(held: Revision | undefined, { wanted, incomplete }: CopyFacts): boolean {
  if (!held || !wanted || held.content === wanted.content) return false;
  return !(incomplete && wanted.inputs?.every((input) => held.inputs?.includes(input)));
}

/** A first sight, and a digest under a new key, are only recorded. */
function comparable(held: Revision | undefined, { wanted }: CopyFacts): Revision | undefined {
  if (!held || !wanted) return held ?? wanted;
  return held.content === wanted.content || !sameKey(held.content, wanted.content) ? wanted : held;
}

/** A copy that this replica's values do not list may be in the other's, during an upgrade. */
const unlisted = (copies: readonly CopyFacts[], record: WorkloadRecord | undefined): Revision[] =>
  record?.holds.filter(({ name }) => !copies.some((copy) => copy.name === name)) ?? [];

const byName = (revisions: Revision[]) => revisions.sort((a, b) => (a.name < b.name ? -1 : 1));

/** What a pod that starts now gets. */
const startingNow = (copies: readonly CopyFacts[], record: WorkloadRecord | undefined): Revision[] =>
  byName([
    ...copies.flatMap(({ name, fresh, wanted }) => (fresh ? wanted : revisionIn(record, name)) ?? []),
    ...unlisted(copies, record),
  ]);

export function planRestart({ workload, record: before, copies, now }: RestartFacts): RestartPlan {
  if (copies.length === 0) return {};
  if (!workload) return { record: { holds: startingNow(copies, before) } };

  const uid = workload.metadata.uid?.slice(0, 8) ?? '';
  const known = before?.uid === uid ? before : undefined;
  const holds = copies.flatMap((copy) => {
    const held = known ? heldSince(workload, known, copy) : startedWith(workload, before, copy);
    return comparable(held, copy) ?? [];
  });
  const restartedAt = Math.max(known?.restartedAt ?? 0, restartedAtOf(workload));
  const record = { uid, holds: byName([...holds, ...unlisted(copies, known)]), restartedAt };

  const changed = copies.filter((copy) => needsRestart(revisionIn(record, copy.name), copy));
  // A restart that has just come to light is recorded on its own, before the next is claimed.
  if (changed.length === 0 || (known?.claim !== undefined && restartedAt !== known.restartedAt)) {
    return { record };
  }
  // It waits for every copy, so that one rotation is one restart.
  if (changed.some(({ fresh }) => !fresh)) {
    return { record: { ...record, claim: known?.claim }, waitsFor: 'copy' };
  }
  if (workload.spec && 'paused' in workload.spec && workload.spec.paused) {
    return { record: { ...record, claim: known?.claim }, waitsFor: 'resume' };
  }
  return {
    record: { ...record, claim: claimOn(workload) },
    delayMs: takeoverDelay(known?.claim, workload),
    // Later than the last restart, whatever this machine's clock says.
    restart: { uid, holds: startingNow(copies, record), restartedAt: Math.max(now, restartedAt + 1) },
  };
}
