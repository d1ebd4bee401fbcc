/** What differs between OpenShift releases. An unknown release gets the benefit of every doubt. */

export interface Release {
  /** 4.16.0 ignores `currentImagePullSecret`. */
  readonly usesCurrentImagePullSecret: boolean;
  /** From 4.21 a new node pulls an external built image with the global secret alone. */
  readonly firstBootUsesGlobalAlone: boolean;
  readonly nextUsesGlobalAlone: boolean;
  /** Through 4.19 a change to the global secret rebuilds and reboots layered pools. */
  readonly rebuildsOnRotation: boolean;
  /** Through 4.22 the build pod runs the base image, which the kubelet pulls. */
  readonly buildPodRunsBaseImage: boolean;
}

export function releaseOf(version: string | undefined): Release {
  const [major = NaN, minor = NaN, patch] = (version ?? '').split(/[.+-]/).map(Number);
  const release = major * 100 + minor;
  return {
    usesCurrentImagePullSecret: !(release === 416 && patch === 0),
    firstBootUsesGlobalAlone: release >= 421,
    nextUsesGlobalAlone: release === 420,
    rebuildsOnRotation: release <= 419,
    buildPodRunsBaseImage: release <= 422,
  };
}
