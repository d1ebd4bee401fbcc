/** What linking a ServiceAccount as it is created adds to creating it. */
import { must } from '../lab/admin.ts';
import { Lab, sampleCluster } from '../lab/lab.ts';
import { namespace, object } from '../lab/objects.ts';
import { VALUES } from './contestants.ts';
import { median, printHeader, printRow, show, timed, times } from './measure.ts';

const ROUNDS = 200;

export async function accounts(dir: string): Promise<void> {
  printHeader('selected namespaces', 'a linked ServiceAccount', 'one in another namespace');
  for (const count of [10, 1000]) {
    const teams = times(count, (index) => namespace(`team-${index}`, { team: 'yes' }));
    const lab = await Lab.start({ dir, seed: [...sampleCluster(), ...teams] });
    await lab.install({
      dependents: VALUES.dependents.map((entry) => ({ ...entry, serviceAccounts: ['*'] })),
    });
    const create = (ref: string, isLinked: boolean) =>
      timed(async () => {
        const stored = must(await lab.admin.create(object('v1', 'ServiceAccount', ref)));
        if ('imagePullSecrets' in stored !== isLinked) throw new Error(`${ref} has the wrong links`);
      });
    const [linked, plain] = [[] as number[], [] as number[]];
    for (let round = 0; round < ROUNDS; round++) {
      linked.push(await create(`team-${round % count}/account-${round}`, true));
      plain.push(await create(`default/account-${round}`, false));
    }
    printRow(show(count), ...[linked, plain].map((each) => `${show(median(each))} ms`));
    await lab.stop();
  }
}
