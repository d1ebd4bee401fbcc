/**
 * What restarting a workload and rolling a pool have in common. Each takes three writes: a claim in our record,
 * the change to the object, and a record that it is done. The claim holds the object's `metadata.generation`.
 */
import { isDeepStrictEqual } from 'node:util';
import type { KubeObject } from './objects.ts';

/** Far longer than a replica needs between its change to an object and the record of it. */
const TAKEOVER_MS = 2000;

const asStored = (record: object | undefined): unknown => record && JSON.parse(JSON.stringify(record));

export const sameRecord = (a: object | undefined, b: object | undefined): boolean =>
  a === b || isDeepStrictEqual(asStored(a), asStored(b));

export const claimOn = (object: KubeObject): number => object.metadata.generation ?? 0;

/**
 * How long to wait before making a claimed change that the object does not show. After two generations it may
 * have been made and reverted, by a GitOps tool for one, and then the replica that made it is about to say so.
 */
export const takeoverDelay = (claim: number | undefined, object: KubeObject): number =>
  claim !== undefined && claimOn(object) >= claim + 2 ? TAKEOVER_MS : 0;
