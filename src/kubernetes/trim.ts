import { Clean } from '@sinclair/typebox/value';
import { memoOfRecent } from '../core/memo.ts';
import type { KubeObject, Secret } from '../core/objects.ts';
import { mutatingWebhooks, secrets, validatingWebhooks, type Resource } from '../runtime/resources.ts';

const shared = memoOfRecent((value) => value);

/** Thousands of copies hold the same content, and arrive one after another. They share one string. */
function shareContent({ data = {} }: Secret): void {
  for (const [key, value] of Object.entries(data)) data[key] = value && shared(value);
}

const DATA_FIELD = { 'f:data': {} };

/** Of a secret's managed fields, only the times at which its data was written are read. */
const writesOfData = ({ metadata }: Secret) =>
  metadata.managedFields
    ?.filter(({ fieldsV1 }) => fieldsV1 && 'f:data' in fieldsV1)
    .map(({ time }) => ({ time, fieldsV1: DATA_FIELD }));

/** Keeps only what is read, so that memory follows the number of objects and not their size. */
export function trim<T extends KubeObject>(resource: Resource<T>, object: T): T {
  const { metadata } = object;
  delete metadata.annotations?.['kubectl.kubernetes.io/last-applied-configuration'];
  if (resource.kind === secrets.kind) {
    metadata.managedFields = writesOfData(object);
    shareContent(object);
    return object;
  }
  metadata.managedFields = undefined;
  // A list of webhooks is written back whole.
  if (![validatingWebhooks.kind, mutatingWebhooks.kind].includes(resource.kind)) {
    Clean(resource.schema, object);
  }
  return object;
}
