/** The bounds on the search of one object, so that no tenant's object can stop the search of the others. */
import { Unreadable } from '../../core/fact.ts';

export const MIB = 1024 * 1024;
/** A Secret holds 1 MiB, and the largest Helm releases unpack to about 10. */
export const MOST_UNPACKED = 16 * MIB;
/** In bytes looked at. It comes to about a second. */
const MOST_WORK = 160 * MIB;
/** What a match of a pattern, or a try at unpacking, costs in bytes. */
export const MATCH_COST = 48;
export const UNPACK_COST = 16 * 1024;

export class Budget {
  #work = MOST_WORK;
  unpacked = MOST_UNPACKED;

  spend(bytes: number): void {
    if ((this.#work -= bytes) < 0) throw new Unreadable('it takes too long to search');
  }
}
