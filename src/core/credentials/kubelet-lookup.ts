/** Which entries of an auth file a kubelet tries for a repository. Its rules are not those of the nodes' own tools. */
import { hostOf } from '../images.ts';
import { loginOf, type Entries } from './auth-file.ts';
import { globMatches, isRegistryKey } from './keys.ts';
import type { Match } from './lookup.ts';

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

function matches(pattern: string, repository: string): boolean {
  const [wanted, actual] = [split(pattern), split(repository)];
  return (
    wanted.port === actual.port &&
    wanted.labels.length === actual.labels.length &&
    // A `*` never crosses a dot.
    wanted.labels.every((glob, index) => globMatches(glob, actual.labels[index] ?? '')) &&
    // A plain prefix: `quay.io/ac` matches `quay.io/acme`.
    actual.path.startsWith(wanted.path)
  );
}

/** Every match is tried, the most specific first. */
export function kubeletLookUp(entries: Entries, repository: string): Match[] {
  const usable = [...entries].filter(([key, entry]) => isRegistryKey(key) && loginOf(entry));
  const found = usable.filter(([key]) => matches(patternOf(key), repository));
  const ofDockerHub =
    hostOf(repository) === 'docker.io' ? usable.filter(([key]) => patternOf(key) === 'index.docker.io') : [];
  return (found.length > 0 ? found : ofDockerHub)
    .sort(([a], [b]) => (patternOf(a) < patternOf(b) ? 1 : -1))
    .map(([key, entry]) => ({ key, entry }));
}
