/** How a feature takes part in `pullguard status`. */
import type { ImageRequirement } from '../core/coverage/requirement.ts';
import { denies, isUndecided, type Finding } from '../core/findings.ts';
import type { Secret } from '../core/objects.ts';
import type { Settings } from '../core/settings.ts';
import type { Facts } from './facts.ts';
import type { State } from './state.ts';

/** `failing` makes the cluster unsafe, and `unknown` makes the answer "cannot tell". Nothing else decides it. */
export type Health = 'ok' | 'note' | 'unknown' | 'failing';

export interface StatusRow {
  readonly health: Health;
  /** A word or two, such as `fresh`. */
  readonly state: string;
  readonly name: string;
  readonly detail?: string;
  readonly findings?: readonly Finding[];
  /** A command, or advice. */
  readonly fix?: string;
}

export interface StatusResult {
  readonly rows: readonly StatusRow[];
  /** The section's value in `-o json`. */
  readonly json?: unknown;
  /** What installing with these values would do. */
  readonly wouldChange?: readonly string[];
}

/** Asks the registries whether credentials work. */
export interface Verifier {
  /** Tries each pull and push, with whichever secret serves it. */
  requirements(requirements: readonly ImageRequirement[]): Promise<Finding[]>;
  /** Logs in with each of the secret's entries, and tries those of these images that it serves. */
  secret(secret: Secret, requirements: readonly ImageRequirement[]): Promise<Finding[]>;
  /** Whether the image is served, without a credential, from a place that has none. */
  isOpen(requirement: ImageRequirement): Promise<boolean>;
}

export interface StatusContext {
  readonly settings: Settings;
  readonly facts: Facts;
  /** pullguard's own. */
  readonly namespace: string;
  /** Blank where pullguard has never run. Throws Unreadable like any other read. */
  readonly readState: () => Promise<State>;
  readonly verifier?: Verifier;
}

/** A section runs the reconciler's own plan, and carries none of it out. If a read throws, it is `unknown`. */
export interface StatusSection {
  /** Its field in `-o json`. */
  readonly key: string;
  readonly title: string;
  read(context: StatusContext): Promise<StatusResult>;
}

/** For a row whose findings say how it is. */
export function healthOf(findings: readonly Finding[]): Pick<StatusRow, 'health' | 'state' | 'findings'> {
  if (findings.some(denies)) return { health: 'failing', state: 'failing', findings };
  if (findings.some(isUndecided)) return { health: 'unknown', state: 'unknown', findings };
  return findings.length > 0
    ? { health: 'note', state: 'warning', findings }
    : { health: 'ok', state: 'ok', findings };
}
