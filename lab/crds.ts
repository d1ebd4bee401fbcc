/** Minimal CRDs, which take any content, for the kinds that pullguard reads. */
import * as resources from '../src/runtime/resources.ts';
import type { Manifest } from './admin.ts';

const anything = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };

export function minimalCrd(
  resource: resources.Resource,
  versions: readonly string[] = resource.versions,
): Manifest {
  const { group, kind, plural } = resource;
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      names: { kind, plural },
      scope: resource.namespaced ? 'Namespaced' : 'Cluster',
      versions: versions.map((name, index) => ({
        name,
        served: true,
        storage: index === 0,
        subresources: { status: {} },
        schema: { openAPIV3Schema: { type: 'object', properties: { spec: anything, status: anything } } },
      })),
    },
  };
}

const isCustom = ({ group }: resources.Resource) => group.includes('.') && !group.endsWith('.k8s.io');

/** No cluster serves both versions of MachineOSConfig. */
export const minimalCrds = (): Manifest[] =>
  resources.RESOURCES.filter(isCustom).map((resource) =>
    minimalCrd(resource, resource === resources.machineOSConfigs ? ['v1'] : undefined),
  );
