/** Image references, and the mirrors that they are sent to. */
import type { MirrorSet } from './objects.ts';

export interface Image {
  /** Normalised: `host[:port]/path`. */
  readonly repository: string;
  readonly tag?: string;
  readonly digest?: string;
}

const HOST = /^([a-z\d]([a-z\d-]*[a-z\d])?(\.[a-z\d]([a-z\d-]*[a-z\d])?)*|\[[a-f\d:]+\])(:\d+)?$/i;
const PATH_SEGMENT = /^[a-z\d]+(([._]|__|-+)[a-z\d]+)*$/;
const REFERENCE = /^([^@]+?)(?::(\w[\w.-]{0,127}))?(?:@([a-z][\w+.-]*:[a-f\d]{32,}))?$/i;
const LONGEST_NAME = 255;

export function hostOf(name: string): string {
  const slash = name.indexOf('/');
  return slash < 0 ? name : name.slice(0, slash);
}

/** Whether a repository is the scope (a host or a path) or lies below it. */
export const isWithin = (repository: string, scope: string): boolean =>
  repository.startsWith(scope) && (repository.length === scope.length || repository[scope.length] === '/');

/** The repository, each parent path, then the host. */
export function scopesOf(repository: string): string[] {
  const scopes = [repository];
  for (let end = repository.lastIndexOf('/'); end > 0; end = repository.lastIndexOf('/', end - 1)) {
    scopes.push(repository.slice(0, end));
  }
  return scopes;
}

/** The deepest scope that holds all of these repositories, which are on one host. */
export const commonScope = (repositories: readonly string[]): string =>
  scopesOf(repositories[0] ?? '').find((scope) => repositories.every((each) => isWithin(each, scope))) ?? '';

function splitHost(name: string): [host: string, path: string] {
  const first = hostOf(name);
  const isHost = first !== name && (/[.:A-Z]/.test(first) || first === 'localhost');
  const path = isHost ? name.slice(first.length + 1) : name;
  if (isHost && first !== 'docker.io' && first !== 'index.docker.io') return [first, path];
  return ['docker.io', path.includes('/') ? path : `library/${path}`];
}

/** Undefined for anything that the container tools would refuse. */
export function parseImage(reference: string): Image | undefined {
  if (reference.length > 4 * LONGEST_NAME) return undefined;
  const [, name, tag, digest] = REFERENCE.exec(reference) ?? [];
  if (name === undefined || name.length > LONGEST_NAME) return undefined;
  const [host, path] = splitHost(name);
  const valid = HOST.test(host) && path.split('/').every((segment) => PATH_SEGMENT.test(segment));
  return valid ? { repository: `${host}/${path}`, tag, digest } : undefined;
}

export const formatImage = ({ repository, tag, digest }: Image): string =>
  `${repository}${tag ? `:${tag}` : ''}${digest ? `@${digest}` : ''}`;

export const INTERNAL_REGISTRY = 'image-registry.openshift-image-registry.svc:5000';

/** By its Service, or by a Route whose host OpenShift generated, as `default-route-openshift-image-registry.apps...`. */
export const isInternalRegistry = (name: string): boolean =>
  /^(image-registry\.openshift-image-registry\.svc(\.cluster\.local)?:5000|[a-z\d-]+-openshift-image-registry\.[^/]+)$/.test(
    hostOf(name),
  );

/** An InternalReleaseImage's registry, on the masters. The Machine Config Operator gives the nodes its credential. */
export const isReleaseRegistry = (name: string): boolean =>
  /^(localhost|api-int\.[^/]+):22625$/.test(hostOf(name));

export type Access = 'digest' | 'tag' | 'push';

interface Source {
  readonly digest: string[];
  readonly tag: string[];
  blocked: boolean;
}

/** Every mirror set of a cluster, merged by source. */
export type Mirrors = ReadonlyMap<string, Source>;

export const NO_MIRRORS: Mirrors = new Map();

export function mergeMirrors(sets: readonly MirrorSet[]): Mirrors {
  const sources = new Map<string, Source>();
  for (const { spec = {} } of sets) {
    const lists = [
      ['digest', spec.imageDigestMirrors],
      ['digest', spec.repositoryDigestMirrors],
      ['tag', spec.imageTagMirrors],
    ] as const;
    for (const [access, entries = []] of lists) {
      for (const { source, mirrors = [], mirrorSourcePolicy } of entries) {
        const others = mirrors.filter((mirror) => mirror !== source);
        // The operator drops an entry that names no other mirror, and its block with it.
        if (!source || others.length === 0) continue;
        const merged = sources.get(source) ?? { digest: [], tag: [], blocked: false };
        merged[access].push(...others);
        merged.blocked ||= mirrorSourcePolicy === 'NeverContactSource';
        sources.set(source, merged);
      }
    }
  }
  return sources;
}

/** How much of the repository a source stands for; 0 if it does not match. */
function matchedLength(source: string, repository: string): number {
  if (!source.startsWith('*.')) return isWithin(repository, source) ? source.length : 0;
  const host = hostOf(repository);
  return host.endsWith(source.slice(1)) ? host.length : 0;
}

/** The repositories that would be tried, in order. None means that the access is blocked. */
export function endpointsOf(repository: string, access: Access, mirrors: Mirrors): string[] {
  // Only the longest source applies, even if it has no mirror for this kind of access.
  let longest = '';
  for (const source of mirrors.keys()) {
    if (source.length > longest.length && matchedLength(source, repository) > 0) longest = source;
  }
  const source = mirrors.get(longest);
  if (!source) return [repository];
  const rest = repository.slice(matchedLength(longest, repository));
  const rewritten = access === 'push' ? [] : source[access].map((mirror) => mirror + rest);
  return [...new Set(source.blocked ? rewritten : [...rewritten, repository])];
}
