/** The Image `cluster`, whose `registrySources` bind every node. */
import { hostOf, isWithin, type Image } from './images.ts';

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
