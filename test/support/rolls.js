/** A plain management cluster in which stand-ins play Cluster API, and the ways to look at its rolls. */
import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { tool } from '../../lab/tools.ts';
import { namespace } from './fixtures.js';
import { crdsWithMachines, eventually, useLab } from './lab.js';
import { adminShell } from './programs.js';

export const SETTLE_MS = 1500;
export const STALL_MS = 6000;

export function useManagementCluster({ values, seed = [], crds = crdsWithMachines() } = {}) {
  const machinePools = {
    namespaces: ['capi'],
    settleSeconds: SETTLE_MS / 1000,
    stallSeconds: STALL_MS / 1000,
  };
  const running = [];
  afterAll(() => Promise.all(running.map((each) => each.stop())));
  const cluster = useLab({
    values: { openshift: false, machinePools, ...values },
    seed: [namespace('capi'), namespace('unlisted'), ...seed],
    crds: crds.filter(({ spec }) => spec.group.endsWith('cluster.x-k8s.io')),
  });

  function sh(command, files) {
    const shell = adminShell(cluster, files);
    symlinkSync(tool('kubectl'), join(shell.home, 'bin/kubectl'));
    return shell.sh(command);
  }
  const status = async () => JSON.parse((await sh('pullguard status -o json')).stdout);

  return {
    cluster,
    sh,
    status,
    /** Starts a stand-in, and waits for pullguard to know of it. */
    async given(Kind, name, options = {}) {
      const standIn = await new Kind(cluster, name, options).start(options.content);
      running.push(standIn);
      if (options.optedIn === false || options.namespace) return standIn;
      await eventually(
        () => expect(cluster.log({ action: 'bootstrap-recorded', name })).toHaveLength(1),
        10_000,
      );
      return standIn;
    },
    async statusOf({ ref }) {
      const { machinePools, machineDeployments, controlPlanes } = await status();
      return [...machinePools, ...machineDeployments, ...controlPlanes].find(({ name }) => name === ref);
    },
    logged: ({ name }, action) => cluster.log({ action, name }),
    /** Returns the line. */
    async logs({ name }, action, text = '', timeoutMs = 20_000) {
      const line = () => cluster.log({ action, name }).find(({ msg }) => msg.includes(text));
      await eventually(
        () => expect(line() ?? cluster.log({ name }).map(({ msg }) => msg)).toMatchObject({ action }),
        timeoutMs,
      );
      return line();
    },
    async runs(command) {
      expect(await sh(command)).toMatchObject({ code: 0 });
    },
  };
}
