import { hostOf, isWithin } from '../images/reference.ts';
import type { Entries, Entry } from './auth-file.ts';
import { showKey } from './keys.ts';
import { lookUp, normaliseKey } from './lookup.ts';

const withoutPort = (name: string): string => name.replace(/^([^/]*):\d+(?=\/|$)/, '$1');

/** As the kubelet reads a wildcard: one label each. */
function wildcardMatches(key: string, repository: string): boolean {
  const labels = hostOf(repository).split('.');
  const pattern = hostOf(key).split('.');
  return (
    key.includes('*') &&
    pattern.length <= labels.length &&
    pattern.every((part, index) => {
      const actual = labels[labels.length - pattern.length + index] ?? '';
      const pieces = part.split('*');
      return pieces.length === 1
        ? part === actual
        : actual.startsWith(pieces[0] ?? '') && actual.endsWith(pieces.at(-1) ?? '');
    })
  );
}

const NEAR_MISSES: readonly [(key: string, repository: string) => boolean, string][] = [
  [(key, repo) => key.endsWith('/') && isWithin(repo, key.slice(0, -1)), 'has a trailing slash'],
  [(key, repo) => isWithin(repo, key.trim()), 'has white space around it'],
  [wildcardMatches, 'has a wildcard, which nodes do not expand'],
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
