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
