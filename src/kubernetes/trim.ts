import type { TSchema } from '@sinclair/typebox';
import { Clean } from '@sinclair/typebox/value';
import { memoOfRecent } from '../core/memo.ts';
import { IMAGE_SERVICE, LAST_APPLIED, sameRef } from '../core/names.ts';
import { BuiltInShape, type KubeObject, type Node, type Secret, type Workload } from '../core/objects.ts';
import {
  awsMachinePools,
  bootImages,
  kubeadmConfigs,
  machinePools,
  nodes,
  secrets,
  workloads,
  type Resource,
} from '../runtime/resources.ts';

const shared = memoOfRecent((value) => value);

/** Thousands of copies hold the same content, and arrive one after another. They share one string. */
function shareContent({ data = {} }: Secret): void {
  for (const [key, value] of Object.entries(data)) data[key] = value && shared(value);
}

const DATA_FIELD = { 'f:data': {} };

/** There are few of these, and it matters when each of their fields was written. */
const WITH_FIELDS = [machinePools, awsMachinePools, kubeadmConfigs].map(({ kind }) => kind);

/** Of other kinds' managed fields, at most who wrote when is read. */
function timesOfWrites({ kind }: Resource, { metadata: { managedFields } }: KubeObject) {
  if (WITH_FIELDS.includes(kind)) return managedFields;
  if (kind === nodes.kind || kind === bootImages.kind) {
    return managedFields?.map(({ manager, subresource, time }) => ({ manager, subresource, time }));
  }
  if (kind !== secrets.kind) return undefined;
  return managedFields
    ?.filter(({ fieldsV1 }) => fieldsV1 && 'f:data' in fieldsV1)
    .map(({ manager, time }) => ({ manager, time, fieldsV1: DATA_FIELD }));
}

/** The pod's spec is most of a workload, and only the image service's is read. */
function dropPodSpec({ metadata, spec }: Workload): void {
  if (!sameRef(metadata, IMAGE_SERVICE)) delete spec?.template?.spec;
}

/** Drops the bulk that is not read, so that memory follows the number of objects and not their size. */
export function trim<T extends KubeObject>(resource: Resource<T>, object: T): T {
  const { metadata } = object;
  Reflect.deleteProperty(metadata.annotations ?? {}, LAST_APPLIED);
  const managedFields = timesOfWrites(resource, object);
  metadata.managedFields = undefined;
  if (resource.kind === secrets.kind) shareContent(object);
  else if (resource.kind === nodes.kind) delete (object as Node).status?.images;
  else if (resource.kind in workloads) dropPodSpec(object);
  else if (resource.schema !== (BuiltInShape as TSchema)) Clean(resource.schema, object);
  metadata.managedFields = managedFields;
  return object;
}
