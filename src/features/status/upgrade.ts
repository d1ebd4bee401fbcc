/** Judges the cluster again as another release would, and tells what that would break. */
import { Unreadable } from '../../core/fact.ts';
import { denies, isAmong, isUndecided, type Finding } from '../../core/findings.ts';
import type { CommandContext } from '../../runtime/command.ts';
import { withObject } from '../../runtime/overlay.ts';
import { unknownRow, type Row, type Section } from '../../runtime/report.ts';
import { clusterVersions } from '../../runtime/resources.ts';
import { machineOSConfigsStatus } from '../machine-os-config/status.ts';
import { pullSecretStatus } from '../pull-secret/status.ts';

/** The sections whose answer depends on the release. */
const JUDGED = [pullSecretStatus, machineOSConfigsStatus];

async function findingsWith(context: CommandContext): Promise<Finding[]> {
  const results = await Promise.all(
    JUDGED.map((section) => section.read({ ...context, verifier: undefined })),
  );
  return results.flatMap(({ rows }) => rows).flatMap(({ findings = [] }) => findings);
}

/** Without a version, it takes the update that the ClusterVersion asks for, if there is one. */
export const upgradeStatus = (asked: string | undefined): Section => ({
  title: 'Upgrade',
  async read(context) {
    const { settings, facts } = context;
    const key = { name: 'version' };
    const stored = settings.openshift ? await facts.get(clusterVersions, key) : undefined;
    const desired = stored?.status?.desired;
    const version = asked ?? (stored?.spec?.desiredUpdate?.version || undefined);
    if (version === undefined || (asked === undefined && version === desired?.version)) return { rows: [] };
    if (!stored) throw new Unreadable('this cluster has no ClusterVersion, so it has no release to upgrade');

    const upgraded = withObject(facts, clusterVersions, key, {
      ...stored,
      status: { desired: { ...desired, version } },
    });
    const [now, then] = await Promise.all([
      findingsWith(context),
      findingsWith({ ...context, facts: upgraded }),
    ]);
    const failsAlready = isAmong(now.filter(denies));
    const findings = then.filter((found) => denies(found) && !failsAlready(found));
    const name = `to ${version}`;
    const unread = then.find(isUndecided);
    const row: Row =
      findings.length > 0
        ? { health: 'failing', state: 'breaks', name, findings }
        : unread
          ? unknownRow(name, unread.message)
          : { health: 'ok', state: 'ok', name, detail: 'no credential that works now would stop working' };
    return { rows: [row], json: { upgrade: { version, findings } } };
  },
});
