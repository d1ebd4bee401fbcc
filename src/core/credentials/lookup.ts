/** Which entry of an auth file a node uses for a repository. These are containers/image's rules, not the kubelet's. */
import { hostOf, scopesOf } from '../images/reference.ts';
import type { Entries, Entry } from './auth-file.ts';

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
