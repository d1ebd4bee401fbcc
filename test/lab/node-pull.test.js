import { authFile, machineOSConfig, MCO, NODE_PULL, puller, secret } from '../support/fixtures.js';
import { eventually, must, useLab } from '../support/lab.js';
import { startRegistry } from '../support/registry.js';

const cluster = useLab();
let registry;
beforeAll(async () => (registry = await startRegistry('Basic', ['pusher', 'worker', 'infra'])));
afterAll(() => registry?.stop());

/** As the Machine Config Operator merges it. */
async function nodesFile() {
  const { imagePullSecrets = [] } = await cluster.read(puller());
  const linked = await Promise.all(
    imagePullSecrets.map(async ({ name }) =>
      JSON.parse(await cluster.content(`${MCO}/${name}`, '.dockercfg')),
    ),
  );
  return JSON.stringify({ auths: Object.assign({}, ...linked, JSON.parse(await cluster.source()).auths) });
}

test("the nodes cannot pull before delivery, and afterwards pull each pool's image as that pool's user", async () => {
  const pools = ['worker', 'infra'];
  const login = (user) => ({ [registry.host]: `${user}:right` });
  for (const pool of pools) {
    expect(await registry.push(`${pool}/os:latest`, authFile(login('pusher')))).toBe(true);
    expect(await registry.pull(`${pool}/os:latest`, await nodesFile())).toBe(false);
  }

  await cluster.given(...['pusher', ...pools].map((user) => secret(`${MCO}/${user}`, login(user))));
  for (const pool of pools) {
    must(
      await cluster.admin.create(
        machineOSConfig(pool, `${registry.host}/${pool}/os:latest`, 'pusher', {}, { [NODE_PULL]: pool }),
      ),
    );
  }

  for (const pool of pools) {
    await eventually(async () => expect(await nodesFile()).toContain(`/${pool}/os`));
    expect(await registry.pull(`${pool}/os:latest`, await nodesFile())).toBe(true);
    await eventually(() => expect(registry.pullersOf(`${pool}/os`)).toEqual(new Set([pool])));
  }
});
