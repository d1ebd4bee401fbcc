/** Something that still has an old credential, and what a search for one is given. */
import { memo } from '../../core/memo.ts';
import { sameRef, type Ref } from '../../core/names.ts';
import type { Secret } from '../../core/objects.ts';
import type { CommandContext } from '../../runtime/command.ts';
import type { Key } from '../../runtime/facts.ts';
import { unknownRow, type Row, type Section } from '../../runtime/report.ts';
import type { Resource } from '../../runtime/resources.ts';
import { readMachines } from '../machines/machines.ts';
import type { Question } from '../machines/question.ts';
import type { OldCredential } from '../search/old-credentials.ts';
import type { Ignores } from './ignore.ts';

interface Suspect {
  readonly resource: Resource;
  readonly key: Key;
}

export interface Holder extends Row {
  readonly kind?: string;
  /** The keys, in the old file, of the credentials that it has. */
  readonly credentials?: readonly string[];
  readonly serviceAccounts?: readonly string[];
  readonly pods?: readonly string[];
  readonly nodes?: readonly string[];
  readonly machines?: readonly string[];
  readonly secondsLeft?: number;
  /** The entry in the Helm value `dependents` that would adopt it. */
  readonly adopt?: object;
  /** The namespace to give to `rotate --copies-in`, if that would put the new credential in it. */
  readonly copiesIn?: string;
  /** The object to look at again. */
  readonly suspect?: Suspect;
}

export interface TraceContext extends CommandContext {
  readonly source?: Ref;
  /** The secret in which the credentials are rotated, if there is one. Usually it is the source. */
  readonly subject?: Ref;
  readonly retired: readonly OldCredential[];
  /** False while the subject still has them, so that nothing is catching up yet. */
  readonly isReplaced: boolean;
  readonly question: Question;
  readonly ignores: Ignores;
  /** Only these objects are read, in place of all. */
  readonly suspects?: readonly Suspect[];
  readonly onProgress?: (text: string) => void;
}

/** A holder whose health is `failing` holds up the revocation. */
export type TraceSection = Section<TraceContext, Holder>;

export const notSeen = (kind: string, name: string, detail: string): Holder => ({
  kind,
  ...unknownRow(name, detail),
});

export const isSubject = ({ metadata }: Secret, { source, subject }: TraceContext): boolean =>
  [source, subject].some((ref) => ref && sameRef(metadata, ref));

export const machinesOf = memo((context: TraceContext) => readMachines(context, context.question));
