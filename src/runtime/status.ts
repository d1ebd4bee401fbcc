import type { Settings } from '../core/settings.ts';
import type { State } from './state.ts';
import type { Facts } from './facts.ts';
import type { Verifier } from '../cli/verify.ts';

/** What each survey is given. A survey runs the reconciler's own plan, and carries none of it out. */
export interface StatusContext {
  readonly settings: Settings;
  readonly facts: Facts;
  readonly state: State;
  readonly verifier?: Verifier;
}
