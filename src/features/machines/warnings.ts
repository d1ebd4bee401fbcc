/** What the model says before a write: of a host that is about to boot, and of a rotation. */
import type { Entries } from '../../core/credentials/auth-file.ts';
import { haveSameLogins } from '../../core/credentials/changes.ts';
import { factOr, orThrow, tryRead, Unreadable } from '../../core/fact.ts';
import { finding, notChecked, type Finding } from '../../core/findings.ts';
import { NO_MIRRORS } from '../../core/images.ts';
import { GLOBAL_SECRET } from '../../core/names.ts';
import type { Host } from '../../core/objects.ts';
import type { Settings } from '../../core/values/settings.ts';
import type { Rule } from '../../runtime/admission.ts';
import type { CommandContext } from '../../runtime/command.ts';
import type { Facts } from '../../runtime/facts.ts';
import { readPlatform } from '../../runtime/platform-facts.ts';
import { hosts, machineConfigPools, secrets } from '../../runtime/resources.ts';
import { isServed, readBootReason } from '../bare-metal/rule.ts';
import { unpauseCommand } from '../machine-config-pools/delay.ts';
import { configForNewMachines } from '../machine-config-pools/pool.ts';
import { readRendered } from '../machine-config-pools/rendered.ts';
import { compareWithSource } from '../search/old-credentials.ts';
import { readMachines } from './machines.ts';
import { poolNamedBy } from './pools.ts';
import { describeFault, faultIn, questionAbout } from './question.ts';
import { machineRows } from './rows.ts';

async function poolServingOld(host: Host, settings: Settings, facts: Facts): Promise<Finding[]> {
  const name = host.spec?.userData ? poolNamedBy({ host }) : 'worker';
  const pool = (await facts.list({ resource: machineConfigPools })).find(
    ({ metadata }) => metadata.name === name,
  );
  if (!pool || !configForNewMachines(pool)) return [];
  const [served, source, { mirrors }] = await Promise.all([
    readRendered(configForNewMachines(pool), facts),
    facts.get(secrets, GLOBAL_SECRET),
    readPlatform(settings, facts),
  ]);
  const fault = orThrow(faultIn(served, undefined, questionAbout(source), factOr(mirrors, NO_MIRRORS)));
  if (!fault) return [];
  const { paused } = pool.spec ?? {};
  const message = `pool ${pool.metadata.name}${paused ? ' is paused, and' : ''} would serve this host ${describeFault(fault)}`;
  return [finding('pool-serves-old', message, { fixes: paused ? [unpauseCommand(pool)] : [] })];
}

/** Warns of a host that is on its way to being a node, if its pool would serve it something old. */
export const hostPoolRule = (settings: Settings): Rule<Host> => ({
  resource: hosts,
  mode: 'warn',
  async applies(write, facts) {
    const boots = await readBootReason(write, settings, facts);
    return boots !== undefined && boots !== 'deprovisioning' && isServed(write, facts);
  },
  async judge({ after }, facts) {
    const findings = after ? await tryRead(poolServingOld(after, settings, facts)) : [];
    return findings instanceof Unreadable ? [notChecked('what its pool would serve it', findings)] : findings;
  },
});

/** The machines that would not follow a rotation by themselves. The webhook's own rule names the paused pools. */
export async function machinesLeftBehind(
  context: CommandContext,
  before: Entries,
  after: Entries,
): Promise<Finding[]> {
  if (haveSameLogins(before, after)) return [];
  const { retired } = compareWithSource(before, after);
  const question = { stored: after, changedAt: Infinity, retired: retired.length > 0 ? retired : undefined };
  const report = await readMachines(context, question);
  const stopped = report.pools.flatMap(({ name, delay: { state, cause, fix } }) => {
    if (!fix || (state === 'paused' && !cause)) return [];
    const message = `pool ${name} would keep the old credentials: ${cause ?? `it is ${state}`}`;
    return [finding('pools-stopped', message, { fixes: [fix] })];
  });
  // One that is booting, or only needs time, catches up.
  const behind = machineRows(report)
    .filter(({ health, state, fix }) => health === 'unknown' || (fix !== undefined && state !== 'booting'))
    .map(({ name, state, detail = '', fix }) =>
      finding('machines-left-behind', `${name} may not follow: ${detail}`, {
        fixes: fix && state === 'no pool' ? [fix] : [],
      }),
    );
  const unseen = report.unseen.map(({ name, detail = '' }) => notChecked(name, new Unreadable(detail)));
  return [...stopped, ...behind, ...unseen];
}
