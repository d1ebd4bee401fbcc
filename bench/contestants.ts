/** pullguard, Pepr and the floor, behind one interface. */
import { fork, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { must, type Admin, type Manifest } from '../lab/admin.ts';
import type { Lab } from '../lab/lab.ts';
import { applyAll } from '../lab/manifests.ts';
import { globalSecret, KEY, namespace, secret } from '../lab/objects.ts';
import { end, until } from '../lab/processes.ts';
import { ROOT } from '../lab/tools.ts';
import { nextLogins, timed, times } from './measure.ts';
import { registerPepr, tokenFor, type Rival } from './rivals.ts';

export type Data = Record<string, string>;

export interface Contestant {
  /** The name of its copies. */
  readonly copies: string;
  /** Ends its processes, and returns when new ones are ready. The floor stays warm. */
  restart(): Promise<void>;
  /** Returns the time that it took, in ms. */
  rotate(data: Data, count: number): Promise<number>;
  pids(): (number | undefined)[];
  stop(): Promise<void>;
}

export const VALUES = {
  dependents: [{ name: 'regcred', namespaceSelector: { matchLabels: { team: 'yes' } }, registries: ['*'] }],
};

export const dataOf = (manifest: Manifest): Data => manifest.data as Data;

export const copiesNamed = async (name: string, admin: Admin): Promise<Manifest[]> =>
  must(await admin.send<{ items: Manifest[] }>('GET', `/api/v1/secrets?fieldSelector=metadata.name=${name}`))
    .items;

export const allHold = async (name: string, data: Data, admin: Admin) =>
  (await copiesNamed(name, admin)).every((copy) => dataOf(copy)[KEY] === data[KEY]);

export async function assertFresh({ copies }: Contestant, data: Data, { admin }: Lab): Promise<void> {
  if (!(await allHold(copies, data, admin))) throw new Error(`a ${copies} secret is stale`);
}

/** The Machine API's copy is one of pullguard's dependents, so it has one namespace fewer. */
export async function growTo(count: number, { admin }: Lab, from = 0): Promise<void> {
  const team = (index: number) => [
    namespace(`team-${index}`, index > 0 ? { team: 'yes' } : {}),
    ...['peer', 'floor'].map((name) => secret(`team-${index}/${name}`, nextLogins())),
  ];
  await applyAll(
    admin,
    times(count - from, (index) => team(from + index)),
  );
  await until('the copies', async () => (await copiesNamed('regcred', admin)).length === count - 1);
}

/** Without the dry run of `lab.ready()`, which would warm a replica up. */
export async function restartReplicas({ kubelet: { replicas } }: Lab): Promise<void> {
  const old = replicas.map(({ pid }) => pid);
  for (const pid of old) if (pid) process.kill(pid, 'SIGKILL');
  await until('new replicas', () => replicas.every(({ pid }) => pid !== undefined && !old.includes(pid)));
  await Promise.all(
    replicas.map((replica) => until('a replica', () => replica.probe().then(() => replica.ready))),
  );
}

export const pullguard = (lab: Lab): Contestant => ({
  copies: 'regcred',
  restart: () => restartReplicas(lab),
  rotate: (data) =>
    timed(async () => {
      const reply = await lab.admin.patch(globalSecret(), { data });
      if (!reply.ok || !reply.warnings.every((warning) => warning.startsWith('[dependent-pending]'))) {
        throw new Error(`pullguard fell short: ${reply.message} ${reply.warnings.join()}`);
      }
      // On a slow machine some copies follow the write, and their time counts too.
      const haveFollowed = async () => (await allHold('regcred', data, lab.admin)) || sleep(500, false);
      if (reply.warnings.length > 0) await until('the copies', haveFollowed);
    }),
  pids: () => lab.kubelet.replicas.map(({ pid }) => pid),
  stop: () => Promise.resolve(),
});

export async function pepr(lab: Lab): Promise<Contestant & { running(): Rival }> {
  const start = await registerPepr(lab);
  let peer = await start();
  const source = await lab.admin.apply(secret('peer/pull-secret'));
  return {
    copies: 'peer',
    running: () => peer,
    async restart() {
      await end(peer.process);
      peer = await start();
    },
    rotate: (data, count) =>
      timed(async () =>
        must(await lab.admin.patch(source, { metadata: { annotations: { dependents: `${count}` } }, data })),
      ),
    pids: () => [peer.process.pid],
    stop: () => end(peer.process),
  };
}

export async function floor(lab: Lab): Promise<Contestant> {
  const env = { SERVER: lab.plane.server, CA: lab.plane.identity.cert, TOKEN: await tokenFor(lab, 'floor') };
  await lab.admin.apply(secret('floor/pull-secret'));
  const start = async (): Promise<ChildProcess> => {
    // With pullguard's own flags, without which its first rotation would pay for compiling the HTTP parser.
    const started = fork(join(ROOT, 'bench/floor.js'), {
      env,
      execArgv: ['--no-wasm-tier-up', '--no-wasm-dynamic-tiering'],
    });
    await once(started, 'message');
    return started;
  };
  const child = await start();
  return {
    copies: 'floor',
    // A floor that had to connect again would be one that can be beaten.
    restart: () => Promise.resolve(),
    async rotate(data, count) {
      child.send({ count, data });
      const [ms] = (await once(child, 'message')) as [number];
      return ms;
    },
    pids: () => [child.pid],
    stop: () => end(child),
  };
}
