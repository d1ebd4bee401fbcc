import { rm } from 'node:fs/promises';
import { contentOf, dataKeyOf } from '../../core/credentials/auth-file.ts';
import type { Secret } from '../../core/objects.ts';
import { messageOf } from '../../core/text.ts';
import { REASON_ANNOTATION, stampReason } from '../../features/history/core/reason.ts';
import { failedWith, isTransient } from '../../runtime/cluster.ts';
import { secrets } from '../../runtime/resources.ts';
import type { Session } from '../session.ts';
import { saveBackup } from './backup.ts';

export interface Written {
  readonly backup: string;
  /** The webhook's, such as a dependent that was not written in time. */
  readonly warnings: readonly string[];
}

/** Saves the old content, and then writes the new unless the secret has changed since it was read. */
export async function writeRotation(
  { api, connection, source }: Session,
  before: Secret,
  after: Secret,
  options: { readonly backup?: string; readonly reason?: string },
): Promise<Written> {
  const backup = await saveBackup(
    Buffer.from(contentOf(before) ?? '', 'base64'),
    connection.server,
    options.backup,
  );
  const annotations = { [REASON_ANNOTATION]: options.reason ? stampReason(options.reason, before) : null };
  const patch = {
    metadata: { resourceVersion: before.metadata.resourceVersion, annotations },
    data: { [dataKeyOf(after)]: contentOf(after) },
  };
  try {
    return { backup, warnings: await api.patchAsUser(secrets, source, patch) };
  } catch (cause) {
    if (isTransient(cause)) {
      throw new Error(
        `it may or may not have been written (${messageOf(cause)}); run the same command again. The old content is in ${backup}`,
        { cause },
      );
    }
    await rm(backup);
    const why = failedWith(cause, 409)
      ? 'someone else changed the secret meanwhile; run the same command again'
      : messageOf(cause);
    throw new Error(`nothing was written: ${why}`, { cause });
  }
}
