/** What rules know about the cluster as a whole. An unknown release gets the benefit of every doubt. */
import type { Routes } from './coverage/coverage.ts';
import { factOr, type Fact } from './fact.ts';
import { NO_MIRRORS, type Image, type Mirrors } from './images.ts';
import { ANY_REGISTRY, type RegistrySources } from './registry-sources.ts';

export interface Release {
  readonly version?: string;
  /** 4.16 and 4.17 rebuild a `-canonical` secret from its original. */
  readonly rebuildsCanonicalSecrets: boolean;
  /** From 4.20 the Machine Config Operator refuses an auth file with a field that it does not know. */
  readonly decodesStrictly: boolean;
  /** From 4.21 the global secret may be `{}`. */
  readonly acceptsEmptyObject: boolean;
  /** 4.16.0 ignores `currentImagePullSecret`. */
  readonly usesCurrentImagePullSecret: boolean;
  /** From 4.21 a new node pulls an external built image with the global secret alone. */
  readonly firstBootUsesGlobalAlone: boolean;
  readonly nextUsesGlobalAlone: boolean;
  /** Through 4.19 a change to the global secret rebuilds and reboots layered pools. */
  readonly rebuildsOnRotation: boolean;
  /** Through 4.22 the build pod runs the base image, which the kubelet pulls. */
  readonly buildPodRunsBaseImage: boolean;
  /** Through 4.22 a host is inspected when `externallyProvisioned` is cleared. */
  readonly inspectsAdoptedHosts: boolean;
  /** From 4.16 the image service mounts its secret by a `subPath`. */
  readonly imageServiceUsesSubPath: boolean;
  /** From 4.16 Windows nodes are given the mirrors' credentials. */
  readonly givesWindowsMirrors: boolean;
}

export function releaseOf(version: string | undefined): Release {
  const [major = NaN, minor = NaN] = (version ?? '').split(/[.+-]/).map(Number);
  const release = major * 100 + minor;
  return {
    version,
    rebuildsCanonicalSecrets: !(release >= 418),
    decodesStrictly: release >= 420,
    acceptsEmptyObject: release >= 421,
    // OKD and nightly builds call every patch release 4.16.0, and add their own number.
    usesCurrentImagePullSecret: !/^4\.16\.0(-[er]c\.\d+)?(\+.*)?$/.test(version ?? ''),
    firstBootUsesGlobalAlone: release >= 421,
    nextUsesGlobalAlone: release === 420,
    rebuildsOnRotation: release <= 419,
    buildPodRunsBaseImage: release <= 422,
    inspectsAdoptedHosts: !(release >= 423),
    imageServiceUsesSubPath: !(release < 416),
    givesWindowsMirrors: !(release < 416),
  };
}

/** The cluster-wide facts that rules share. An image is undefined where the cluster names none. */
export interface Platform {
  readonly release: Fact<Release>;
  readonly releaseImage: Fact<Image | undefined>;
  readonly baseImage: Fact<Image | undefined>;
  readonly extensionsImage: Fact<Image | undefined>;
  readonly agentImage: Fact<Image | undefined>;
  readonly mirrors: Fact<Mirrors>;
  readonly registries: Fact<RegistrySources>;
  readonly hasImageRegistry: Fact<boolean>;
  readonly hosted: Fact<boolean>;
  readonly anonymous: readonly string[];
}

export const routesOf = ({ mirrors, registries, anonymous }: Platform, now: number): Routes => ({
  mirrors: factOr(mirrors, NO_MIRRORS),
  registries: factOr(registries, ANY_REGISTRY),
  anonymous,
  now,
});

const UNKNOWN_RELEASE = releaseOf(undefined);

export const releaseIn = ({ release }: Platform): Release => factOr(release, UNKNOWN_RELEASE);
