/** Whether anything in the cluster still has the credentials that the source has retired. */
import { authFileOf, Unparseable, type Entries } from '../../../core/credentials/auth-file.ts';
import { Unreadable } from '../../../core/fact.ts';
import { namespacedName } from '../../../core/names.ts';
import { tryRead } from '../../../runtime/facts.ts';
import { secrets } from '../../../runtime/resources.ts';
import type { Health } from '../../../runtime/status.ts';
import { compareWithSource } from '../core/old-credentials.ts';
import { bareMetalPlace } from './bare-metal.ts';
import { keysOf, notSeen, type HidingPlace, type Holder, type TraceContext } from './holder.ts';
import { layeredMergePlace, nodesPlace } from './nodes.ts';
import { secretsPlace } from './secrets.ts';

const PLACES: readonly HidingPlace[] = [secretsPlace, nodesPlace, layeredMergePlace, bareMetalPlace];

export interface Trace {
  /** The keys of the old file whose credentials the source has replaced or dropped, and those that it still has. */
  readonly retired: readonly string[];
  readonly current: readonly string[];
  readonly places: readonly { readonly title: string; readonly holders: readonly Holder[] }[];
}

export async function traceCredentials(old: Entries, context: Omit<TraceContext, 'retired'>): Promise<Trace> {
  const source = await context.facts.get(secrets, context.source);
  const file = source && authFileOf(source);
  if (!file || file instanceof Unparseable) {
    throw new Unreadable(
      `secret ${namespacedName(context.source)} ${file ? 'cannot be parsed' : 'does not exist'}, so there is no telling what it has replaced`,
    );
  }
  const { retired, current } = compareWithSource(old, file.entries);
  const search = async (place: HidingPlace) => {
    const found = await tryRead(place.search({ ...context, retired }));
    return {
      title: place.title,
      holders:
        found instanceof Unreadable ? [notSeen(place.title, 'could not be read', found.message)] : found,
    };
  };
  return {
    retired: keysOf(retired),
    current,
    places: retired.length > 0 ? await Promise.all(PLACES.map(search)) : [],
  };
}

export const holdersIn = ({ places }: Trace, health: Health): Holder[] =>
  places.flatMap(({ holders }) => holders).filter((holder) => holder.health === health);
