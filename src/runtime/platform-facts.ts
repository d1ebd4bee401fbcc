import { factOr, mapFact, tryRead } from '../core/fact.ts';
import { mergeMirrors, NO_MIRRORS, parseImage } from '../core/images.ts';
import { memo } from '../core/memo.ts';
import { IMAGE_SERVICE, MCO_NAMESPACE, OS_IMAGES_CONFIG_MAP } from '../core/names.ts';
import type { Deployment } from '../core/objects.ts';
import { releaseOf, type Platform } from '../core/platform.ts';
import { registrySourcesOf } from '../core/registry-sources.ts';
import { guardsHosts, guardsMachineOSConfigs, type Settings } from '../core/values/settings.ts';
import type { Cluster } from './cluster.ts';
import type { Facts, Scope } from './facts.ts';
import {
  clusterOperators,
  clusterVersions,
  configMaps,
  deployments,
  imageConfigs,
  infrastructures,
  machineConfigPools,
  mirrorSets,
} from './resources.ts';

const VERSION = { resource: clusterVersions, name: 'version' };
const INFRASTRUCTURE = { resource: infrastructures, name: 'cluster' };
const IMAGE_REGISTRY = { resource: clusterOperators, name: 'image-registry' };
const IMAGE_CONFIG = { resource: imageConfigs, name: 'cluster' };
const OS_IMAGES = { resource: configMaps, namespace: MCO_NAMESPACE, name: OS_IMAGES_CONFIG_MAP };
const AGENT = { resource: deployments, ...IMAGE_SERVICE };

const image = (reference: string | undefined) => (reference ? parseImage(reference) : undefined);

const agentImageIn = (deployment: Deployment | undefined) =>
  deployment?.spec?.template?.spec?.containers
    ?.flatMap(({ env = [] }) => env)
    .find(({ name }) => name === 'IRONIC_AGENT_IMAGE')?.value;

export const readMirrors = async (facts: Facts) =>
  mergeMirrors((await Promise.all(mirrorSets.map((resource) => facts.list({ resource })))).flat());

async function read(settings: Settings, facts: Facts): Promise<Platform> {
  const [version, infrastructure, mirrors, imageConfig, imageRegistry, osImages, imageService] =
    await Promise.all([
      tryRead(facts.get(VERSION.resource, VERSION)),
      tryRead(facts.get(INFRASTRUCTURE.resource, INFRASTRUCTURE)),
      tryRead(readMirrors(facts)),
      // As a list, so that files without one block nothing.
      tryRead(facts.list(IMAGE_CONFIG)),
      tryRead(facts.get(IMAGE_REGISTRY.resource, IMAGE_REGISTRY)),
      guardsMachineOSConfigs(settings) ? tryRead(facts.get(OS_IMAGES.resource, OS_IMAGES)) : undefined,
      guardsHosts(settings) ? tryRead(facts.get(AGENT.resource, AGENT)) : undefined,
    ]);
  const releaseImage = mapFact(version, (found) => image(found?.status?.desired?.image));
  return {
    release: mapFact(version, (found) => releaseOf(found?.status?.desired?.version)),
    releaseImage,
    baseImage: mapFact(osImages, (found) => image(found?.data?.baseOSContainerImage)),
    extensionsImage: mapFact(osImages, (found) => image(found?.data?.baseOSExtensionsContainerImage)),
    agentImage: mapFact(imageService, (found) => image(agentImageIn(found))),
    mirrors,
    registries: mapFact(imageConfig, ([found]) =>
      registrySourcesOf(found, factOr(releaseImage, undefined)?.repository, factOr(mirrors, NO_MIRRORS)),
    ),
    hasImageRegistry: mapFact(imageRegistry, Boolean),
    hosted: mapFact(infrastructure, (found) => found?.status?.controlPlaneTopology === 'External'),
    anonymous: settings.anonymousRegistries,
  };
}

const platforms = memo((settings: Settings) => memo((facts: Facts) => read(settings, facts)));

export const readPlatform = (settings: Settings, facts: Facts): Promise<Platform> =>
  platforms(settings)(facts);

export function watchPlatform(settings: Settings, cluster: Cluster, onChange?: () => void): void {
  const scopes: Scope[] = [
    VERSION,
    INFRASTRUCTURE,
    IMAGE_REGISTRY,
    IMAGE_CONFIG,
    ...mirrorSets.map((resource) => ({ resource })),
    ...(guardsMachineOSConfigs(settings) ? [OS_IMAGES] : []),
    ...(guardsHosts(settings) ? [AGENT] : []),
  ];
  for (const scope of scopes) cluster.watch(scope, { onChange });
  // Only admission asks about these, so a change starts nothing.
  cluster.watch({ resource: machineConfigPools });
}
