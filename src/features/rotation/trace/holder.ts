/** Something that still has an old credential, and how the places that may have one are searched. */
import type { Ref } from '../../../core/names.ts';
import type { Scan } from '../../../runtime/facts.ts';
import type { StatusContext, StatusRow } from '../../../runtime/status.ts';
import type { OldCredential } from '../core/old-credentials.ts';

export interface Holder extends StatusRow {
  readonly kind: string;
  /** The keys, in the old file, of the credentials that it has. */
  readonly credentials: readonly string[];
  readonly serviceAccounts?: readonly string[];
  readonly pods?: readonly string[];
  readonly nodes?: readonly string[];
  readonly secondsLeft?: number;
  /** The entry in the Helm value `dependents` that would adopt it. */
  readonly adopt?: object;
}

export interface TraceContext extends StatusContext {
  readonly source: Ref;
  readonly retired: readonly OldCredential[];
  readonly scan: Scan;
  /** By the cluster's clock. */
  readonly now: () => Promise<number>;
  readonly isInstalled: boolean;
  /** Only these secrets are read, in place of all. */
  readonly suspects?: readonly Ref[];
}

export interface HidingPlace {
  readonly title: string;
  /** A holder whose health is `failing` holds up the revocation. If a read throws, the answer is "cannot tell". */
  search(context: TraceContext): Promise<Holder[]>;
}

export const keysOf = (credentials: readonly OldCredential[]): string[] => [
  ...new Set(credentials.map(({ key }) => key)),
];

export const notSeen = (kind: string, name: string, detail: string): Holder => ({
  health: 'unknown',
  state: 'unknown',
  kind,
  name,
  detail,
  credentials: [],
});
