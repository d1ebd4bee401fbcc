import { Clean } from '@sinclair/typebox/value';
import { GLOBAL_SECRET } from '../core/names.ts';
import type { KubeObject, Secret } from '../core/objects.ts';
import { mutatingWebhooks, secrets, validatingWebhooks, type Resource } from '../runtime/resources.ts';

let lastValue = '';

/** Thousands of copies hold the same content, and arrive one after another. They share one string. */
function shareContent({ data = {} }: Secret): void {
  for (const [key, value] of Object.entries(data)) {
    if (value === lastValue) data[key] = lastValue;
    else lastValue = value ?? '';
  }
}

/** Keeps only what is read, so that memory follows the number of objects and not their size. */
export function trim<T extends KubeObject>(resource: Resource<T>, object: T): T {
  const { metadata } = object;
  delete metadata.annotations?.['kubectl.kubernetes.io/last-applied-configuration'];
  // The source's and the Machine API copy's tell when their data was written.
  if (metadata.name !== GLOBAL_SECRET.name) metadata.managedFields = undefined;
  if (resource.kind === secrets.kind) shareContent(object);
  // A list of webhooks is written back whole.
  else if (![validatingWebhooks.kind, mutatingWebhooks.kind].includes(resource.kind)) {
    Clean(resource.schema, object);
  }
  return object;
}
