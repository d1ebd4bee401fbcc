import type { Credential, Entries } from '../credentials/auth-file.ts';
import { hasExpired } from '../credentials/expiry.ts';
import { lookUp, nearMiss } from '../credentials/lookup.ts';
import { groupBy } from '../group-by.ts';
import {
  commonScope,
  endpointsOf,
  hostOf,
  isReleaseRegistry,
  isWithin,
  type Access,
  type Image,
  type Mirrors,
} from '../images.ts';
import { isBlockedEndpoint, listRefusing, type RegistrySources } from '../registry-sources.ts';

/** What decides where an image is really fetched from, and whether that needs a credential. */
export interface Routes {
  readonly mirrors: Mirrors;
  readonly registries: RegistrySources;
  readonly anonymous: readonly string[];
  readonly now: number;
}

export interface Endpoint {
  readonly repository: string;
  readonly isMirror: boolean;
  /** The key that the lookup ends at, even if its entry is of no use. */
  readonly key?: string;
  readonly credential?: Credential;
  readonly state: 'credential' | 'anonymous' | 'built in' | 'expired' | 'none';
}

export interface Coverage {
  /** One working endpoint is enough. */
  readonly covered: boolean;
  readonly endpoints: readonly Endpoint[];
}

export const pullAccess = ({ digest }: Image): Access => (digest ? 'digest' : 'tag');

export const works = ({ state }: Pick<Endpoint, 'state'>): boolean => state !== 'expired' && state !== 'none';

export const isAnonymous = (repository: string, anonymous: Routes['anonymous']): boolean =>
  anonymous.some((scope) => isWithin(repository, scope));

export function stateOf(
  repository: string,
  credential: Endpoint['credential'],
  routes: Pick<Routes, 'anonymous' | 'now'>,
): Endpoint['state'] {
  if (isReleaseRegistry(repository)) return 'built in';
  if (credential && !hasExpired(credential, routes.now)) return 'credential';
  if (isAnonymous(repository, routes.anonymous)) return 'anonymous';
  return credential ? 'expired' : 'none';
}

/** Completes "the Image cluster …", if that is what leaves an image with no place to be fetched from. */
export function whyRefused(
  image: Image,
  access: Access,
  { registries, mirrors }: Routes,
): string | undefined {
  const list = access === 'push' ? undefined : listRefusing(image, registries);
  const places = endpointsOf(image.repository, access, mirrors);
  if (list === 'allowedRegistries') return `leaves ${image.repository} out of allowedRegistries`;
  if (list) return `has ${image.repository} in blockedRegistries`;
  const isBlocked = places.length > 0 && places.every((place) => isBlockedEndpoint(place, registries));
  return isBlocked ? `has ${places.join(' and ')} in blockedRegistries` : undefined;
}

export function coverageOf(entries: Entries, image: Image, access: Access, routes: Routes): Coverage {
  const places = whyRefused(image, access, routes)
    ? []
    : endpointsOf(image.repository, access, routes.mirrors);
  const endpoints = places
    .filter((place) => !isBlockedEndpoint(place, routes.registries))
    .map((repository): Endpoint => {
      const match = lookUp(entries, repository);
      const state = stateOf(repository, match?.entry.credential, routes);
      const credential = state === 'anonymous' ? undefined : match?.entry.credential;
      return { repository, isMirror: repository !== image.repository, key: match?.key, credential, state };
    });
  return { covered: endpoints.some(works), endpoints };
}

export const mirrorsIn = ({ endpoints }: Coverage): Endpoint[] =>
  endpoints.filter(({ isMirror }) => isMirror);

/** It has mirrors, and none works. A disconnected cluster cannot fall back on the source. */
export const lacksWorkingMirror = (coverage: Coverage): boolean =>
  mirrorsIn(coverage).length > 0 && !mirrorsIn(coverage).some(works);

/** The key to give a credential, so that it serves all of these endpoints on one host. */
export function keyToMend(
  endpoints: readonly Endpoint[],
  scope = commonScope(endpoints.map(({ repository }) => repository)),
): string {
  // A useless entry at or below that scope would hide the new one.
  return endpoints.find(({ key }) => key !== undefined && isWithin(key, scope))?.key ?? scope;
}

/** "no credential for <where>", and the near miss if there is one. */
export function describeGap(entries: Entries, { endpoints }: Pick<Coverage, 'endpoints'>): string {
  const repositories = endpoints.map(({ repository }) => repository);
  const hint = repositories.map((repository) => nearMiss(entries, repository)).find(Boolean);
  const where = [...groupBy(repositories, hostOf).values()].map(commonScope).join(' or ');
  return `no credential for ${where}${hint ? `: ${hint}` : ''}`;
}
