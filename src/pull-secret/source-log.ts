import { contentOf, entriesOf } from '../core/credentials/auth-file.ts';
import { registryChanges } from '../core/credentials/changes.ts';
import { GLOBAL_SECRET } from '../core/names.ts';
import type { Secret } from '../core/objects.ts';
import type { Journal } from '../ports/journal.ts';
import { secrets } from '../ports/resources.ts';

/** Records what was really stored, since a decision only says what was admitted. Tells whether the content changed. */
export function sourceLog(journal: Journal): (source: Secret | undefined) => boolean {
  // Not the object itself: its UID is the proof that a review is genuine.
  const subject = { resource: secrets, object: { metadata: GLOBAL_SECRET } };
  let last: Secret | undefined;
  let started = false;

  return (source) => {
    const before = last;
    const isFirst = !started;
    [last, started] = [source, true];
    if (contentOf(before) === contentOf(source)) return false;
    if (isFirst) return true;
    if (source) {
      const details = {
        revision: source.metadata.resourceVersion,
        replaces: before?.metadata.resourceVersion,
        registries: registryChanges(entriesOf(before), entriesOf(source)),
      };
      journal.record({ ...subject, action: 'source-stored', message: 'New content is stored', details });
    } else {
      const details = { replaces: before?.metadata.resourceVersion };
      journal.record({
        ...subject,
        action: 'source-deleted',
        message: 'It is gone; the copies keep their content',
        details,
      });
    }
    return true;
  };
}
