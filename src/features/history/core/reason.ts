/** `rotate --reason` travels on the source, in the write that it explains. */
import type { Secret } from '../../../core/objects.ts';
import { shorten } from '../../../core/text.ts';

export const REASON_ANNOTATION = 'pullguard.dev/reason';

/** It names the version that it replaces, so that it is never taken for the reason of a later change. */
export const stampReason = (reason: string, replaced: Secret): string =>
  `${replaced.metadata.resourceVersion ?? ''} ${shorten(reason, 256)}`;

export const reasonIn = (stamp: string): string => shorten(stamp.slice(stamp.indexOf(' ') + 1), 256);
