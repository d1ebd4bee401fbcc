import type { Routes } from './coverage/coverage.ts';
import { factOr, type Fact } from './fact.ts';
import { NO_MIRRORS, type Mirrors } from './images/mirrors.ts';
import type { Image } from './images/reference.ts';
import { releaseOf, type Release } from './release.ts';

/** The cluster-wide facts that rules share. An image is undefined where the cluster names none. */
export interface Platform {
  readonly release: Fact<Release>;
  readonly releaseImage: Fact<Image | undefined>;
  readonly baseImage: Fact<Image | undefined>;
  readonly extensionsImage: Fact<Image | undefined>;
  readonly agentImage: Fact<Image | undefined>;
  readonly mirrors: Fact<Mirrors>;
  readonly hasImageRegistry: Fact<boolean>;
  readonly hosted: Fact<boolean>;
  readonly anonymous: readonly string[];
}

export const routesOf = ({ mirrors, anonymous }: Platform, now: number): Routes => ({
  mirrors: factOr(mirrors, NO_MIRRORS),
  anonymous,
  now,
});

export const releaseIn = ({ release }: Platform): Release => factOr(release, releaseOf(undefined));
