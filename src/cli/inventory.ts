import type { Answer } from '../core/answer.ts';
import { plural, someOf } from '../core/text.ts';
import {
  concludeInventory,
  healthOfItem,
  readInventory,
  type Item,
} from '../features/inventory/inventory.ts';
import { unknownRow, type Row } from '../runtime/report.ts';
import { connectAnywhere, type ConnectOptions } from './connect.ts';
import { sectionLines } from './rows.ts';
import { labelled, print, report, type OutputChoice } from './terminal.ts';
import { verifierFor, type VerifyOptions } from './verify.ts';

type Options = ConnectOptions & VerifyOptions & OutputChoice;

const MOST_ROWS = 50;
const VERDICTS = {
  'still accepted': 'works',
  revoked: 'is refused',
  'no verdict': 'got no verdict',
  'not asked': 'was not tried',
};

function rowOf(item: Item): Row {
  const {
    username,
    registries,
    secrets,
    pods,
    machines,
    unchangedSince,
    expiresAt,
    verified = [],
    flags,
  } = item;
  const keepers = Map.groupBy(secrets, ({ keeper }) => keeper ?? 'hand');
  const detail = [
    flags.slice(1).join(', '),
    secrets.length > 0
      ? `in ${plural(secrets.length, 'secret')} (${someOf(
          secrets.map(({ name }) => name),
          3,
        )})`
      : "in no secret, but in nodes' configurations",
    secrets.length > 0 &&
      `kept by ${someOf(
        [...keepers].map(([name, { length }]) => (keepers.size > 1 ? `${name} (${length})` : name)),
        3,
      )}`,
    [pods !== undefined && plural(pods, 'pod'), machines !== undefined && plural(machines, 'machine')]
      .filter(Boolean)
      .join(', '),
    unchangedSince && `unchanged since ${unchangedSince.slice(0, 10)}`,
    expiresAt && `${flags.includes('expired') ? 'expired' : 'expires'} at ${expiresAt}`,
    ...verified.map(
      ({ key, verdict, reason }) =>
        `it ${VERDICTS[verdict]} at ${key}${verdict === 'no verdict' ? ` (${reason ?? ''})` : ''}`,
    ),
  ];
  const health = healthOfItem(item);
  const works = verified.some(({ verdict }) => verdict === 'still accepted');
  const usual = works ? 'works' : pods || machines ? 'in use' : 'stored';
  return {
    health,
    state: flags[0] === 'widely copied' ? 'copied' : (flags[0] ?? usual),
    name: `${username || 'a token'} at ${someOf(registries, 3)}`,
    detail: detail.filter(Boolean).join('; '),
  };
}

/** OpenShift makes one for every ServiceAccount, and renews it hourly. */
const isRoutine = (item: Item) =>
  healthOfItem(item) !== 'failing' &&
  item.secrets.length > 0 &&
  item.secrets.every(({ keeper }) => keeper === 'OpenShift');

export async function run(_: string[], options: Options): Promise<Answer> {
  // Here --namespace is where to look, and not where pullguard is.
  const context = {
    ...(await connectAnywhere({ ...options, namespace: undefined })),
    verifier: await verifierFor(options),
  };
  const onHosts = (hosts: readonly string[]) =>
    print(
      [labelled('Asking these hosts, each about its own credentials: ', hosts.join(', ') || 'none')],
      process.stderr,
    );
  const inventory = await readInventory(context, { namespace: options.namespace, onHosts });
  const { credentials, notChecked } = inventory;
  const routine = credentials.filter(isRoutine).length;
  const lines = () => [
    ...sectionLines('Credentials', credentials.filter((item) => !isRoutine(item)).map(rowOf), MOST_ROWS),
    ...(routine > 0 ? [`OpenShift keeps ${routine} more, for ServiceAccounts. -o json lists them.`] : []),
    ...sectionLines(
      'Not checked',
      notChecked.map((what) => unknownRow(what)),
    ),
    '',
  ];
  return report(options, concludeInventory(inventory), {
    json: inventory,
    lines: options.output === 'text' ? lines() : [],
  });
}
