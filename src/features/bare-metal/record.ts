/** The image service's history, in two keys of `pullguard-state`. */
import { StoredRecord } from '../../core/stored-record.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { keepRecord, type State } from '../../runtime/state.ts';
import { ImageServiceHistory, ImageServiceNotes } from './core/image-service-history.ts';

const HISTORY_RECORD = new StoredRecord('image-service.json', ImageServiceHistory);
const NOTES_RECORD = new StoredRecord('image-service-notes.json', ImageServiceNotes);

export function keepImageServiceHistory(runtime: Runtime): void {
  keepRecord(runtime, HISTORY_RECORD);
  keepRecord(runtime, NOTES_RECORD);
}

/** Throws UnreadableRecord. */
export function imageServiceHistoryIn({ secret }: State): ImageServiceHistory | undefined {
  const history = HISTORY_RECORD.in(secret);
  return history && { ...history, ...NOTES_RECORD.in(secret) };
}

/** For the `data` of a patch. */
export function imageServiceHistoryData({
  attempts,
  waitingSince,
  mirrors,
  ...history
}: ImageServiceHistory): object {
  const notes = (attempts ?? waitingSince ?? mirrors) ? { attempts, waitingSince, mirrors } : undefined;
  return { ...HISTORY_RECORD.asData(history), ...NOTES_RECORD.asData(notes) };
}
