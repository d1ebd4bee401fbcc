/** The Image `cluster`, whose `registrySources` bind every node. */
import { endpointsOf, hostOf, isWithin, type Image, type Mirrors } from './images.ts';
import type { ImageConfig } from './objects.ts';

export interface RegistrySources {
  readonly blocked: readonly string[];
  /** If there are any, all others are refused. */
  readonly allowed: readonly string[];
  /** The operator lets the nodes go on pulling this repository from its mirrors. */
  readonly release?: string;
}

export const ANY_REGISTRY: RegistrySources = { blocked: [], allowed: [] };

const isAmongScopes = (repository: string, scopes: readonly string[]): boolean =>
  scopes.some((scope) =>
    scope.startsWith('*.')
      ? hostOf(repository).replace(/:\d+$/, '').endsWith(scope.slice(1))
      : isWithin(repository, scope),
  );

/** By registries.conf, which binds each place that is contacted. */
export const isBlockedEndpoint = (repository: string, { blocked }: RegistrySources): boolean =>
  isAmongScopes(repository, blocked);

/** The list that refuses a pull by policy.json. That goes by the image's own name, so no mirror helps. */
export function listRefusing(
  image: Image,
  { blocked, allowed, release }: RegistrySources,
): string | undefined {
  const { repository, tag, digest } = image;
  const isListed = (scopes: readonly string[]) =>
    isAmongScopes(repository, scopes) ||
    scopes.includes(digest ? `${repository}@${digest}` : `${repository}:${tag ?? 'latest'}`);
  if (repository !== release && isListed(blocked)) return 'blockedRegistries';
  return allowed.length > 0 && !isListed(allowed) ? 'allowedRegistries' : undefined;
}

/** The operator skips an entry that would block the release image, unless that has a mirror which is not blocked. */
export function registrySourcesOf(
  config: ImageConfig | undefined,
  release: string | undefined,
  mirrors: Mirrors,
): RegistrySources {
  const { blockedRegistries: listed = [], allowedRegistries: allowed = [] } =
    config?.spec?.registrySources ?? {};
  if (release === undefined) return { blocked: listed, allowed };
  const hasMirror = endpointsOf(release, 'digest', mirrors).some((place) => !isAmongScopes(place, listed));
  return {
    blocked: listed.filter((scope) => hasMirror || !isAmongScopes(release, [scope])),
    allowed,
    release,
  };
}
