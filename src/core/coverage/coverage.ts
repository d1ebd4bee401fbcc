import type { Credential, Entries } from '../credentials/auth-file.ts';
import { lookUp } from '../credentials/lookup.ts';
import { nearMiss } from '../credentials/near-miss.ts';
import { expiryOf } from '../credentials/token-expiry.ts';
import { endpointsOf, type Access, type Mirrors } from '../images/mirrors.ts';
import { isWithin, type Image } from '../images/reference.ts';

/** What decides where an image is really fetched from, and whether that needs a credential. */
export interface Routes {
  readonly mirrors: Mirrors;
  readonly anonymous: readonly string[];
  readonly now: number;
}

export interface Endpoint {
  readonly repository: string;
  readonly credential?: Credential;
  readonly state: 'credential' | 'anonymous' | 'expired' | 'none';
}

export interface Coverage {
  /** One working endpoint is enough. */
  readonly covered: boolean;
  readonly endpoints: readonly Endpoint[];
}

export const pullAccess = ({ digest }: Image): Access => (digest ? 'digest' : 'tag');

export function coverageOf(entries: Entries, image: Image, access: Access, routes: Routes): Coverage {
  const endpoints = endpointsOf(image.repository, access, routes.mirrors).map((repository): Endpoint => {
    const credential = lookUp(entries, repository)?.entry.credential;
    if (credential && (expiryOf(credential) ?? Infinity) > routes.now) {
      return { repository, credential, state: 'credential' };
    }
    if (routes.anonymous.some((scope) => isWithin(repository, scope))) {
      return { repository, state: 'anonymous' };
    }
    return { repository, credential, state: credential ? 'expired' : 'none' };
  });
  return {
    covered: endpoints.some(({ state }) => state === 'credential' || state === 'anonymous'),
    endpoints,
  };
}

/** "no credential for <where>", and the near miss if there is one. */
export function describeGap(entries: Entries, { endpoints }: Coverage): string {
  const hint = endpoints.map(({ repository }) => nearMiss(entries, repository)).find(Boolean);
  const where = endpoints.map(({ repository }) => repository).join(' or ');
  return `no credential for ${where}${hint ? `: ${hint}` : ''}`;
}
