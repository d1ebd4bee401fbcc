import { entriesOf } from '../../core/credentials/auth-file.ts';
import { registryChanges } from '../../core/credentials/changes.ts';
import type { Ref } from '../../core/names.ts';
import type { Secret } from '../../core/objects.ts';
import type { EventRecorder } from '../../runtime/recorder.ts';
import { secrets } from '../../runtime/resources.ts';

/** Records what was really stored, since a decision only says what was admitted. */
export function logSourceChange(
  recorder: EventRecorder,
  source: Ref,
  before: Secret | undefined,
  after: Secret | undefined,
): void {
  // Not the object itself: its UID is the proof that a review is genuine.
  const subject = { resource: secrets, object: { metadata: source } };
  const replaces = before?.metadata.resourceVersion;
  if (!after) {
    const message = 'It is gone; the copies keep their content';
    recorder.log({ ...subject, action: 'source-deleted', message, details: { replaces } });
    return;
  }
  const registries = registryChanges(entriesOf(before), entriesOf(after));
  const details = { revision: after.metadata.resourceVersion, replaces, registries };
  recorder.log({ ...subject, action: 'source-stored', message: 'New content is stored', details });
}
