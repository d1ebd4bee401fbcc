import type { Routes } from './coverage/coverage.ts';
import { NO_MIRRORS, type Mirrors } from './images/mirrors.ts';
import type { Image } from './images/reference.ts';
import { knownOr, type Known } from './fact.ts';
import type { Release } from './release.ts';

/** The cluster-wide facts that rules share. An image is undefined where the cluster names none. */
export interface Platform {
  readonly release: Known<Release>;
  readonly releaseImage: Known<Image | undefined>;
  readonly baseImage: Known<Image | undefined>;
  readonly extensionsImage: Known<Image | undefined>;
  readonly agentImage: Known<Image | undefined>;
  readonly mirrors: Known<Mirrors>;
  readonly hasImageRegistry: Known<boolean>;
  readonly hosted: Known<boolean>;
  readonly anonymous: readonly string[];
}

export const routesOf = ({ mirrors, anonymous }: Platform, now: number): Routes => ({
  mirrors: knownOr(mirrors, NO_MIRRORS),
  anonymous,
  now,
});
