/** The commands that read a whole cluster, at the usual size and at ten times that. */
import { randomBytes } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { dump } from 'js-yaml';
import type { Manifest } from '../lab/admin.ts';
import { Lab, sampleCluster } from '../lab/lab.ts';
import { settlePool } from '../lab/machines.ts';
import { applyAll } from '../lab/manifests.ts';
import * as make from '../lab/objects.ts';
import { BUNDLE } from '../lab/replica.ts';
import { tool } from '../lab/tools.ts';
import { measureProgram, nextLogins, printHeader, printRow, show, times } from './measure.ts';

export const NAMESPACES = 50;

async function report(what: string, program: string, args: string[]): Promise<void> {
  const { ms, mib } = await measureProgram(program, args);
  printRow(what, `${show(ms)} ms`, `${show(mib)} MiB`);
}

const command = (what: string, ...args: string[]) => report(what, process.execPath, [BUNDLE, ...args]);

/** A mix as clusters have it: registry secrets, certificates, tokens, and one in fifty a Helm release. */
export function someSecret(index: number): Manifest {
  const ref = `team-${index % NAMESPACES}/secret-${index}`;
  const random = (bytes: number) => randomBytes(bytes).toString('base64');
  const opaque = (stringData: object) => make.object('v1', 'Secret', ref, { stringData });
  if (index % 50 === 0) {
    const manifest = times(
      300,
      (line) => `kind: ConfigMap\nmetadata:\n  name: part-${line}\ndata:\n  key: ${random(24)}\n`,
    ).join('---\n');
    return opaque({ release: gzipSync(JSON.stringify({ manifest })).toString('base64') });
  }
  if (index % 3 === 0) return make.secret(ref, { 'registry.example.com': `<token>:${random(900)}` });
  const pem = `-----BEGIN CERTIFICATE-----\n${random(1200).replace(/.{64}/g, '$&\n')}\n-----END CERTIFICATE-----\n`;
  return opaque(
    index % 3 === 1 ? { 'tls.crt': pem, 'tls.key': pem } : { username: 'user', password: random(24) },
  );
}

async function addPools(lab: Lab, content: string, pools: number, nodes: number): Promise<void> {
  const images = times(40, (index) => ({
    names: [`quay.io/acme/image-${index}@sha256:${'a'.repeat(64)}`],
    sizeBytes: 1,
  }));
  for (let index = 0; index < pools; index++) {
    await settlePool(lab, `pool-${index}`, content, { padding: 175_000 });
    const { body: first } = await lab.admin.get(make.object('v1', 'Node', `pool-${index}-0`));
    const { labels, annotations } = first.metadata;
    await applyAll(
      lab.admin,
      times(nodes / pools - 1, (node) =>
        make.object('v1', 'Node', `pool-${index}-${node + 1}`, {
          metadata: { labels, annotations },
          status: { images },
        }),
      ),
    );
  }
}

async function cluster(dir: string, factor: number): Promise<void> {
  const [secrets, pods, nodes, pools] = [5000 * factor, 1000 * factor, 200 * factor, 5 * factor];
  const [old, current] = [0, 1].map(() => make.authFile(nextLogins())) as [string, string];
  const pod = (index: number) =>
    make.object('v1', 'Pod', `team-${index % NAMESPACES}/pod-${index}`, {
      spec: { containers: [{ name: 'app', image: `registry.redhat.io/app-${index % 200}:1` }] },
    });
  const lab = await Lab.start({
    dir,
    seed: [
      ...sampleCluster(),
      ...times(NAMESPACES, (index) => make.namespace(`team-${index}`)),
      ...times(secrets, someSecret),
      ...times(pods, pod),
    ],
  });
  await lab.admin.apply(make.globalSecret(current));
  await addPools(lab, current, pools, nodes);
  await lab.install();
  writeFileSync(join(dir, 'old.json'), old);
  const there = ['--kubeconfig', lab.plane.kubeconfig];

  await command(`\`status\`, ${show(nodes)} nodes in ${pools} pools`, 'status', ...there);
  await command('`explain`, the same', 'explain', 'quay.io/acme/app:1', ...there);
  await command(
    `\`explain pod\`, among ${show(pods)} pods`,
    'explain',
    'pod/pod-0',
    '--namespace=team-0',
    ...there,
  );
  await command(
    '`rotate`, a new password',
    'rotate',
    join(dir, 'old.json'),
    '--dry-run',
    '--no-verify',
    ...there,
  );
  await command(
    `\`rotate --remove\`, ${show(pods)} pods`,
    'rotate',
    '--remove=registry.redhat.io',
    '--dry-run',
    ...there,
  );
  await command(`\`trace\`, ${show(secrets)} secrets`, 'trace', join(dir, 'old.json'), ...there);
  await report('`kubectl get secrets -A -o json`, the same', tool('kubectl'), [
    'get',
    'secrets',
    '-A',
    '-o',
    'json',
    `--cache-dir=${dir}/cache`,
    ...there,
  ]);
  await lab.stop();
}

/** Of each kind that a repository is full of. */
function smallObject(index: number): Manifest {
  const ref = `team-${index % NAMESPACES}/app-${index}`;
  const containers = [{ name: 'app', image: `quay.io/acme/app:${index}` }];
  switch (index % 4) {
    case 0:
      return make.object('v1', 'ConfigMap', ref, { data: { level: 'info' } });
    case 1:
      return make.object('v1', 'Secret', ref, { stringData: { password: `${index}` } });
    case 2:
      return make.object('v1', 'Service', ref, { spec: { ports: [{ port: 80 }] } });
    default:
      return make.object('apps/v1', 'Deployment', ref, { spec: { template: { spec: { containers } } } });
  }
}

async function largeFiles(dir: string): Promise<void> {
  mkdirSync(dir, { recursive: true });
  const secretOrHost = (index: number) => (index % 2 ? someSecret(index) : make.host(`host-${index}`));
  for (const [what, objectAt] of Object.entries({
    'secrets and hosts': secretOrHost,
    'small objects': smallObject,
  })) {
    for (const mib of [6, 63]) {
      const items = ['apiVersion: v1\nkind: List\nitems:\n'];
      for (let size = 0; size < mib * 2 ** 20; size += items.at(-1)?.length ?? 0) {
        items.push(dump([objectAt(items.length)], { skipInvalid: true, lineWidth: -1 }));
      }
      writeFileSync(join(dir, 'list.yaml'), items.join(''));
      await command(`\`check\`, ${mib} MiB of ${what}`, 'check', join(dir, 'list.yaml'));
    }
  }
}

export async function commands(dir: string): Promise<void> {
  printHeader('measure', 'time', 'peak memory');
  await largeFiles(dir);
  for (const factor of [1, 10]) await cluster(dir, factor);
}
