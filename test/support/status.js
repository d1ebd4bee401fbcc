import { pullguard } from './programs.js';

const status = (cluster, ...flags) =>
  pullguard(['status', '--kubeconfig', cluster.lab.plane.kubeconfig, ...flags]);

/** What `status -o json` says of one copy, beside its exit status. */
export async function statusOfCopy(cluster, name) {
  const { code, stdout } = await status(cluster, '-o', 'json');
  return { code, ...JSON.parse(stdout).dependents.find((copy) => copy.name === name) };
}

/** The command that `status` prints below a copy that was left behind. */
export async function fixForLeftBehind(cluster, name) {
  const { stdout } = await status(cluster);
  return new RegExp(`unkept +${name}: .*more than the values allow\\n +fix: (.*)`).exec(stdout)?.[1];
}
