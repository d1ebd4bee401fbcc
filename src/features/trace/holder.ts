/** Something that still has an old credential, and what a search for one is given. */
import { memo } from '../../core/memo.ts';
import type { Ref } from '../../core/names.ts';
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
  /** The object to look at again. */
  readonly suspect?: Suspect;
}

export interface TraceContext extends CommandContext {
  readonly source: Ref;
  readonly retired: readonly OldCredential[];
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

export const machinesOf = memo((context: TraceContext) => readMachines(context, context.question));
