/** Who keeps a secret, with what only the cluster can say: that it is pullguard, or a hosted cluster's operator. */
import { GLOBAL_SECRET, MACHINE_API_COPY, NODE_PULL_SECRET, refOf, sameRef } from '../../core/names.ts';
import type { Secret } from '../../core/objects.ts';
import type { CommandContext } from '../../runtime/command.ts';
import type { Installation } from '../../runtime/installation.ts';
import { readPlatform } from '../../runtime/platform-facts.ts';
import { copyAt } from '../dependents/copies.ts';
import { weCreated } from '../dependents/core/copy.ts';
import { dependentsOf } from '../dependents/core/entry.ts';
import { HOSTED_CLUSTER, keeperOf, type Keeper } from './core/table.ts';

async function isOurs(secret: Secret, context: CommandContext): Promise<boolean> {
  const { settings, facts, installation, notChecked } = context;
  if (installation.state === 'absent') return false;
  if (sameRef(secret.metadata, NODE_PULL_SECRET)) return true;
  // Its entry may be one that this release cannot read.
  if (notChecked.length > 0 && weCreated(secret)) return true;
  const copy = await copyAt(refOf(secret), dependentsOf(settings), facts);
  return copy !== undefined && (copy.dependent.adopt || weCreated(secret));
}

function adviceForOurs({ whyIdle }: Installation): string {
  if (whyIdle) return `pullguard ${whyIdle}, so it stays as it is until pullguard runs again`;
  return 'it follows within seconds. If it does not, "pullguard status" says why, or a secret that it is made from is listed here';
}

export async function readKeeper(secret: Secret, context: CommandContext): Promise<Keeper | undefined> {
  const { settings, facts, installation } = context;
  if (await isOurs(secret, context)) {
    return { state: 'ours', name: 'pullguard', fix: adviceForOurs(installation) };
  }
  if (sameRef(secret.metadata, MACHINE_API_COPY)) {
    const why = 'The Cluster Baremetal Operator may take hours, and before 4.14 never does';
    return {
      state: 'operator',
      name: 'the Cluster Baremetal Operator',
      fix: `install pullguard, which keeps it. ${why}`,
    };
  }
  const isGlobal = settings.openshift && sameRef(secret.metadata, GLOBAL_SECRET);
  return isGlobal && (await readPlatform(settings, facts)).hosted === true
    ? HOSTED_CLUSTER
    : keeperOf(secret);
}
