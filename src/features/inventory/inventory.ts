/** Which registry credentials a cluster has. Nothing here has a password, or a digest of one. */
import { conclude, type Conclusion, type Health } from '../../core/answer.ts';
import { isManaged } from '../../core/coverage/credential-source.ts';
import { expiryOf, hasExpired } from '../../core/credentials/expiry.ts';
import { isForRegistry, isShowable, showKey, TELEMETRY_KEY } from '../../core/credentials/keys.ts';
import { hostOfKey } from '../../core/credentials/lookup.ts';
import { factOr, tryRead, Unreadable } from '../../core/fact.ts';
import { namespacedName } from '../../core/names.ts';
import { plural, showTime, someOf } from '../../core/text.ts';
import { sourceOf } from '../../core/values/settings.ts';
import { secrets } from '../../runtime/resources.ts';
import { readKeeper } from '../keepers/keeper.ts';
import { keysOf, type OldCredential } from '../search/old-credentials.ts';
import { scrubName, showUser, WITHHELD } from '../search/scrub.ts';
import { askAboutRevocation, type Revocation } from '../trace/revocation.ts';
import { Verifier, type VerifyingContext } from '../verify/verifier.ts';
import { Holdings, type Held } from './holdings.ts';
import { addRendered, countMachines, readUse } from './use.ts';

type Flag = 'expired' | 'dead' | 'unused' | 'widely copied';

export interface Item {
  readonly username: string;
  readonly registries: readonly string[];
  readonly secrets: readonly {
    readonly name: string;
    readonly keeper?: string;
    readonly changedAt?: string;
  }[];
  /** Undefined if they could not be read. Machines are counted for what the source or a node's configuration has. */
  readonly pods?: number;
  readonly machines?: number;
  /** The oldest write that shows it. It may be older. */
  readonly unchangedSince?: string;
  readonly expiresAt?: string;
  readonly verified?: readonly Revocation[];
  readonly flags: readonly Flag[];
}

interface Inventory {
  readonly credentials: readonly Item[];
  readonly secrets: number;
  readonly notChecked: readonly string[];
}

interface Request {
  readonly namespace?: string;
  /** Hears which hosts are about to be sent a credential. */
  readonly onHosts: (hosts: readonly string[]) => void;
}

/** In so many secrets that nothing keeps, a rotation by hand misses one. */
const WIDELY = 10;

const timeText = (time: number | undefined) =>
  time !== undefined && Number.isFinite(time) ? showTime(time) : undefined;

/** Each goes only to the hosts of its own keys. Nothing outside the cluster reaches a Service. */
function credentialsToTry({ login, keys }: Held, now: number): OldCredential[] {
  const hosts = new Set([...keys].filter(isForRegistry).map(hostOfKey));
  const isReachable = (host: string) =>
    isShowable(host) && !host.includes('*') && !/\.svc(\.cluster\.local)?(:|$)/.test(host);
  return hasExpired(login, now) ? [] : [...hosts].filter(isReachable).map((key) => ({ key, login }));
}

async function verify(
  all: readonly Held[],
  verifier: Verifier,
  now: number,
  onHosts: Request['onHosts'],
): Promise<Map<Held, Revocation[]>> {
  const isOpenShifts = ({ holdings }: Held) =>
    holdings.size > 0 && holdings.values().every(({ secret }) => isManaged(secret));
  const tries = all.map((held) => ({
    held,
    credentials: isOpenShifts(held) ? [] : credentialsToTry(held, now),
  }));
  onHosts(keysOf(tries.flatMap(({ credentials }) => credentials)).sort());
  const ask = async ({ held, credentials }: (typeof tries)[number]) =>
    [held, await askAboutRevocation(credentials, verifier)] as const;
  return new Map(await Promise.all(tries.map(ask)));
}

export async function readInventory(
  context: VerifyingContext,
  { namespace, onHosts }: Request,
): Promise<Inventory> {
  const { api, facts, settings, verifier } = context;
  const notChecked: string[] = [];
  const orNoted = async <T>(what: string, reading: Promise<T>) => {
    const found = await tryRead(reading);
    if (found instanceof Unreadable) notChecked.push(`${what}: ${found.message}`);
    return factOr(found, undefined);
  };
  const holdings = new Holdings();
  await api.scan({ resource: secrets, namespace }, (secret) => holdings.add(secret));
  const isWhole = namespace === undefined;
  const rendered =
    isWhole && settings.openshift ? await orNoted('what the nodes have', addRendered(holdings, context)) : [];
  holdings.joinBareValues();
  const { unparseable } = holdings;
  if (unparseable.length > 0) notChecked.push(`what is no auth file, in secret ${someOf(unparseable, 10)}`);
  const all = [...holdings.credentials.values()];

  const ref = sourceOf(settings);
  const ofSource = all.filter((held) => isWhole && ref && held.holdings.has(namespacedName(ref)));
  const source = ref && ofSource.length > 0 ? await facts.get(secrets, ref) : undefined;
  const machines = new Map<Held, number | undefined>();
  for (const held of new Set([...ofSource, ...(rendered ?? [])])) {
    machines.set(held, await orNoted('the machines', countMachines(held, source, context)));
  }
  const use = await orNoted('what uses them', readUse(all, namespace, context));

  const now = await api.serverTime();
  const verdicts = verifier && (await verify(all, verifier, now, onHosts));
  const passwords = new Set(all.map(({ login }) => login.password.trim()));

  const describe = async (held: Held): Promise<Item> => {
    const { login, keys } = held;
    const own = [{ key: '', login }];
    const holders = await Array.fromAsync(held.holdings, async ([name, { secret, changedAt }]) => {
      const keeper = (await readKeeper(secret, context))?.name;
      return {
        name: scrubName(name, own),
        keeper: keeper && scrubName(keeper, own),
        changedAt: timeText(changedAt),
      };
    });
    const verified = verdicts?.get(held);
    const { pods, isNamed = true } = use?.get(held) ?? {};
    const isSet: Record<Flag, unknown> = {
      expired: hasExpired(login, now),
      dead: verified?.length && verified.every(({ verdict }) => verdict === 'revoked'),
      unused: isWhole && pods === 0 && !isNamed && !machines.has(held) && ![...keys].includes(TELEMETRY_KEY),
      'widely copied': holders.filter(({ keeper }) => !keeper).length >= WIDELY,
    };
    return {
      username: passwords.has(login.username) ? WITHHELD : showUser(login),
      registries: [...new Set([...keys].map((key) => scrubName(showKey(key), own)))],
      secrets: holders,
      pods,
      machines: machines.get(held),
      unchangedSince: timeText(
        held.holdings
          .values()
          .reduce((oldest, { changedAt = Infinity }) => Math.min(oldest, changedAt), Infinity),
      ),
      expiresAt: timeText(expiryOf(login)),
      verified,
      flags: (Object.keys(isSet) as Flag[]).filter((flag) => isSet[flag]),
    };
  };
  return {
    credentials: await Array.fromAsync(all, describe),
    secrets: holdings.secrets,
    notChecked: [...new Set(notChecked)],
  };
}

export function healthOfItem({ flags, verified = [] }: Item): Health {
  if (flags.includes('expired') || flags.includes('dead')) return 'failing';
  if (verified.some(({ verdict }) => verdict === 'no verdict')) return 'unknown';
  return flags.length > 0 || verified.some(({ verdict }) => verdict === 'revoked') ? 'note' : 'ok';
}

/** Yes if everything was read, and none is known not to work. */
export function concludeInventory({ credentials, secrets: count, notChecked }: Inventory): Conclusion {
  const flagged = Map.groupBy(
    credentials.flatMap(({ flags }) => flags),
    (flag) => flag,
  );
  const tally = [...flagged].map(([flag, { length }]) => `${length} ${flag}`).join(', ');
  const found = `Found ${plural(credentials.length, 'registry credential')} among ${plural(count, 'secret')}${tally && `: ${tally}`}.`;
  const evidence = [
    ...credentials.map((item) => ({ health: healthOfItem(item) })),
    ...notChecked.map(() => ({ health: 'unknown' as const })),
  ];
  return conclude(evidence, {
    no: () => found,
    cannotTell: () =>
      `${found} ${notChecked.length > 0 ? `Not checked: ${someOf(notChecked, 1)}.` : 'A registry gave no verdict.'}`,
    yes: found,
  });
}
