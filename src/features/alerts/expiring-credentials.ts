/** Tokens that run out, in the secrets that machines and copies depend on. */
import { entriesOf } from '../../core/credentials/auth-file.ts';
import { describeExpiry, expiryOf, isExpiring } from '../../core/credentials/expiry.ts';
import { showKey, TELEMETRY_KEY } from '../../core/credentials/keys.ts';
import { factOr, orNothing } from '../../core/fact.ts';
import { rotateAlone } from '../../core/fixes/commands.ts';
import { MCO_NAMESPACE, namespacedName, refOf, type Ref } from '../../core/names.ts';
import { dataWrittenAt, type Secret } from '../../core/objects.ts';
import { someOf } from '../../core/text.ts';
import { sourceOf } from '../../core/values/settings.ts';
import { hourly, setGauge } from '../../runtime/recorder.ts';
import { secrets } from '../../runtime/resources.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import type { Values } from '../dependents/copy-reconciler.ts';
import { secretsNamedBy } from '../machine-os-config/core/model.ts';
import { storedModels } from '../machine-os-config/facts.ts';
import { loginsIn } from '../search/old-credentials.ts';

const RECHECK_MS = 10_000;

function expiringIn(secret: Secret, now: number): string[] {
  return [...entriesOf(secret)].flatMap(([key, entry]) => {
    const logins = key === TELEMETRY_KEY ? [] : loginsIn(entry);
    const [login] = logins.every((each) => isExpiring(each, dataWrittenAt(secret), now)) ? logins : [];
    return login
      ? describeExpiry(showKey(key), namespacedName(secret.metadata), expiryOf(login) ?? 0, now)
      : [];
  });
}

export function watchExpiry(
  { cluster, queue, gauges, recorderFor, settings }: Runtime,
  values: Values,
): void {
  async function check(): Promise<number> {
    const facts = cluster.cached();
    const { source, dependents } = values.current();
    const built = factOr(await storedModels(settings, facts), []).flatMap(secretsNamedBy);
    const refs: Ref[] = [
      ...(source ? [source] : []),
      ...dependents.flatMap(({ mergeWith }) => mergeWith),
      ...built.map((name) => ({ namespace: MCO_NAMESPACE, name })),
    ];
    const expiring: string[] = [];
    for (const ref of new Map(refs.map((each) => [namespacedName(each), each])).values()) {
      const secret = await orNothing(facts.get(secrets, ref));
      const found = secret ? expiringIn(secret, Date.now()) : [];
      if (!secret || found.length === 0) continue;
      expiring.push(...found);
      const fix = rotateAlone(ref);
      const message = `Pulls are about to fail, or do: ${someOf(found, 3)}. Fix: mend what should renew it, or run: ${fix}`;
      // Without the UID, which proves a review genuine.
      recorderFor(secrets, { metadata: refOf(secret) }).emit('credential-expiring', message, hourly());
    }
    setGauge(gauges.expiringCredentials, expiring);
    return RECHECK_MS;
  }

  const onChange = () => queue.add('expiry', check);
  const source = sourceOf(settings);
  if (source) cluster.watch({ resource: secrets, ...source }, { onChange });
  onChange();
}
