/** Which entry of an auth file a node uses for a repository. These are containers/image's rules, not the kubelet's. */
import { hostOf, isWithin, scopesOf } from '../images.ts';
import { loginOf, type Entries, type Entry } from './auth-file.ts';
import { globMatches, showKey } from './keys.ts';

export interface Match {
  readonly key: string;
  readonly entry: Entry;
}

const DOCKER_HUB = new Set(['docker.io', 'index.docker.io', 'registry-1.docker.io']);

/** Only a key with a scheme loses its path. */
export function normaliseKey(key: string): string {
  const bare = key.replace(/^(http:\/\/)?(https:\/\/)?/, '');
  const name = bare === key ? key : hostOf(bare);
  return DOCKER_HUB.has(name) ? 'docker.io' : name;
}

export const hostOfKey = (key: string): string => hostOf(normaliseKey(key));

/** The first key that exists ends the search, even if its entry is empty. */
export function lookUp(entries: Entries, repository: string): Match | undefined {
  for (const key of scopesOf(repository)) {
    const entry = entries.get(key);
    if (entry) return { key, entry };
  }
  const host = normaliseKey(hostOf(repository));
  const matches = [...entries]
    .filter(([key]) => normaliseKey(key) === host)
    .map(([key, entry]) => ({ key, entry }));
  // Among several spellings of one host a node picks at random, so failure is not certain if any works.
  return matches.find(({ entry }) => entry.credential) ?? matches[0];
}

/** The other keys with a credential that are for this key's registry, or a part of it. */
export const keysWithin = (entries: Entries, key: string): string[] =>
  [...entries]
    .filter(
      ([other, entry]) => other !== key && loginOf(entry) && isWithin(normaliseKey(other), normaliseKey(key)),
    )
    .map(([other]) => other);

export const withoutPort = (name: string): string => name.replace(/^([^/]*):\d+(?=\/|$)/, '$1');

const NEAR_MISSES: readonly [(key: string, repository: string) => boolean, string][] = [
  [(key, repo) => key.endsWith('/') && isWithin(repo, key.slice(0, -1)), 'has a trailing slash'],
  [(key, repo) => isWithin(repo, key.trim()), 'has white space around it'],
  [
    (key, repo) => key.includes('*') && globMatches(hostOf(key), hostOf(repo)),
    'has a wildcard, which nodes do not expand',
  ],
  [
    (key, repo) => isWithin(withoutPort(repo), withoutPort(key)),
    'differs in its port, and ports are literal',
  ],
  [(key, repo) => isWithin(repo.toLowerCase(), key.toLowerCase()), 'differs in letter case'],
  [(key, repo) => key.startsWith(`${repo}:`), 'includes a tag'],
  [(key, repo) => key.includes('/') && repo.startsWith(key), 'ends in the middle of a path segment'],
];

export function whyNoCredential({ flaw, fields }: Entry): string {
  if (flaw) return `has an "auth" that ${flaw}`;
  if (fields.get('auth')) return 'has an empty user name';
  if (fields.get('username')) {
    return 'has "username" and "password" but no "auth", the only field that nodes read';
  }
  return fields.get('identitytoken') ? 'has an "identitytoken" but no "auth"' : 'is empty';
}

/** Why a file gives no credential for a repository, when something in it comes close. Names no other key. */
export function nearMiss(entries: Entries, repository: string): string | undefined {
  const match = lookUp(entries, repository);
  if (match) {
    const hidden = lookUp(new Map([...entries].filter(([, entry]) => entry.credential)), repository);
    const hides = hidden ? `, and hides the good entry "${showKey(hidden.key)}"` : '';
    return `the entry "${showKey(match.key)}" ${whyNoCredential(match.entry)}${hides}`;
  }
  for (const [misses, reason] of NEAR_MISSES) {
    const key = [...entries.keys()].find((each) => misses(normaliseKey(each), repository));
    if (key !== undefined) return `the key "${showKey(key)}" ${reason}`;
  }
  const host = hostOf(repository);
  return [...entries.keys()].some((key) => hostOf(key) === host)
    ? `its keys for ${host} are limited to other paths`
    : undefined;
}
