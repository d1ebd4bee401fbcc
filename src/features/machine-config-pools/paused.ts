import { entriesOf } from '../../core/credentials/auth-file.ts';
import { haveSameLogins } from '../../core/credentials/changes.ts';
import { tryRead, Unreadable } from '../../core/fact.ts';
import { finding, notChecked, type Finding } from '../../core/findings.ts';
import { namesOf, type Secret } from '../../core/objects.ts';
import { someOf } from '../../core/text.ts';
import type { Write } from '../../core/verdict.ts';
import type { Facts } from '../../runtime/facts.ts';
import { machineConfigPools } from '../../runtime/resources.ts';
import { unpauseCommand } from './delay.ts';

/** A paused pool never takes a rotation, and goes on booting new machines with the old credentials. */
export async function pausedPoolsWarning({ before, after }: Write<Secret>, facts: Facts): Promise<Finding[]> {
  if (!before || haveSameLogins(entriesOf(before), entriesOf(after))) return [];
  const pools = await tryRead(facts.list({ resource: machineConfigPools }));
  if (pools instanceof Unreadable) return [notChecked('whether a MachineConfigPool is paused', pools)];
  const paused = pools.filter(({ spec }) => spec?.paused);
  if (paused.length === 0) return [];
  const names = someOf(namesOf(paused), 10);
  const message = `paused pools keep the old credentials, and boot new machines with them: ${names}`;
  return [finding('pools-paused', message, { fixes: [paused.map(unpauseCommand).join(' && ')] })];
}
