import type { MirrorSet } from '../objects.ts';
import { hostOf, isWithin } from './reference.ts';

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
