/** Which entries of an auth file a kubelet tries for a repository. Its rules are not those of the nodes' own tools. */
import { hostOf } from '../images.ts';
import { loginOf, type Entries, type Entry } from './auth-file.ts';
import { globMatches, isRegistryKey, showKey } from './keys.ts';
import { whyNoCredential, withoutPort, type Match } from './lookup.ts';

function split(name: string): { labels: string[]; port?: string; path: string } {
  const host = hostOf(name);
  const [, hostname = host, port] = /^(.*):(\d+)$/.exec(host) ?? [];
  return { labels: hostname.split('.'), port, path: name.slice(host.length) };
}

/** The kubelet drops a scheme, and a leading `/v1` or `/v2`. */
const patternOf = (key: string): string =>
  key
    .replace(/^https?:\/\//, '')
    .replace(/^([^/]*)\/v[12](?=\/)/, '$1')
    .replace(/^([^/]*)\/$/, '$1');

/** Ports are literal, and a `*` never crosses a dot. */
export function matchesHost(key: string, repository: string): boolean {
  const [wanted, actual] = [split(patternOf(key)), split(repository)];
  return (
    wanted.port === actual.port &&
    wanted.labels.length === actual.labels.length &&
    wanted.labels.every((glob, index) => globMatches(glob, actual.labels[index] ?? ''))
  );
}

/** The path that a key is meant for, even after a scheme, which the nodes' own tools would drop it with. */
export const pathOfKey = (key: string): string => split(patternOf(key)).path.replace(/^\/v[12]$|\/$/, '');

/** The path is a plain prefix: `quay.io/ac` matches `quay.io/acme`. */
const matches = (key: string, repository: string): boolean =>
  matchesHost(key, repository) && split(repository).path.startsWith(split(patternOf(key)).path);

/** Every match is tried, the most specific first. */
export function kubeletLookUp(entries: Entries, repository: string): Match[] {
  const usable = [...entries].filter(([key, entry]) => isRegistryKey(key) && loginOf(entry));
  const found = usable.filter(([key]) => matches(key, repository));
  const ofDockerHub =
    hostOf(repository) === 'docker.io' ? usable.filter(([key]) => patternOf(key) === 'index.docker.io') : [];
  return (found.length > 0 ? found : ofDockerHub)
    .sort(([a], [b]) => (patternOf(a) < patternOf(b) ? 1 : -1))
    .map(([key, entry]) => ({ key, entry }));
}

/** Why a key that comes close gives a kubelet no credential for a repository. */
export function kubeletNearMiss(key: string, entry: Entry, repository: string): string | undefined {
  const shown = showKey(key);
  if (matches(key, repository)) {
    if (loginOf(entry)) return undefined;
    const onlyToken =
      entry.fields.get('identitytoken') && 'has only an "identitytoken", which the kubelet ignores';
    return `the entry "${shown}" ${onlyToken || whyNoCredential(entry)}`;
  }
  const pattern = patternOf(key);
  const misses: [string, string, string][] = [
    [withoutPort(pattern), withoutPort(repository), 'differs in its port, and ports are literal'],
    [pattern.trim(), repository, 'has white space around it'],
    [pattern.toLowerCase(), repository.toLowerCase(), 'differs in letter case'],
    [pattern.replace(/\/$/, ''), repository, 'has a trailing slash'],
    [pattern.replace(/(\/[^:@]*)[:@].*/, '$1'), repository, 'includes a tag'],
    [hostOf(pattern), repository, 'is limited to another path'],
  ];
  const isTooShallow = key.includes('*') && globMatches(hostOf(pattern), hostOf(repository));
  const reason =
    misses.find(([mended, name]) => matches(mended, name))?.[2] ??
    (isTooShallow && 'has a wildcard, which never crosses a dot');
  return reason ? `the key "${shown}" ${reason}` : undefined;
}
