/** The peer and the floor, set up in the same lab and with the same kind of identity as pullguard. */
import type { ChildProcess } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Admin, must } from '../lab/admin.ts';
import { kubeconfigFor } from '../lab/control-plane.ts';
import type { Lab } from '../lab/lab.ts';
import { applyAll } from '../lab/manifests.ts';
import { base64, namespace, object } from '../lab/objects.ts';
import { freePort, launch, until } from '../lab/processes.ts';
import { proxyTo } from '../lab/service-proxy.ts';
import { ROOT } from '../lab/tools.ts';
import type { Target } from './measure.ts';

const HOST = '127.0.0.1';
const RBAC = 'rbac.authorization.k8s.io';

export interface Rival extends Target {
  readonly process: ChildProcess;
}

/** A ServiceAccount, since an admin would skip authorisation and the API server's fair queuing. */
export async function tokenFor({ admin }: Lab, name: string): Promise<string> {
  await applyAll(admin, [
    namespace(name),
    object('v1', 'ServiceAccount', `${name}/${name}`),
    object(`${RBAC}/v1`, 'ClusterRoleBinding', name, {
      roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: 'cluster-admin' },
      subjects: [{ kind: 'ServiceAccount', namespace: name, name }],
    }),
  ]);
  const path = `/api/v1/namespaces/${name}/serviceaccounts/${name}/token`;
  return must(await admin.send<{ status: { token: string } }>('POST', path, { spec: {} })).status.token;
}

async function startServer(lab: Lab, script: string, path: string, env: object = {}): Promise<Rival> {
  const port = await freePort(HOST);
  const tls = {
    SSL_CERT_PATH: join(lab.dir, 'kube-apiserver.crt'),
    SSL_KEY_PATH: join(lab.dir, 'kube-apiserver.key'),
  };
  const child = launch(
    process.execPath,
    [join(ROOT, 'bench', script), `${port}`],
    join(lab.dir, 'rivals.log'),
    { env: { ...tls, ...env } },
  );
  const client = new Admin(`https://${HOST}:${port}`, lab.plane.identity.cert, '');
  await until(script, async () => (await client.send('GET', '/healthz')).ok || !('KUBECONFIG' in env));
  await client.close();
  return { process: child, host: HOST, port, path, ca: lab.plane.identity.cert };
}

export const startBareFastify = (lab: Lab): Promise<Rival> =>
  startServer(lab, 'bare-fastify.js', '/validate');

const PEPR_STORE = object('apiextensions.k8s.io/v1', 'CustomResourceDefinition', 'peprstores.pepr.dev', {
  spec: {
    group: 'pepr.dev',
    scope: 'Namespaced',
    names: { kind: 'PeprStore', plural: 'peprstores' },
    versions: [
      {
        name: 'v1',
        served: true,
        storage: true,
        schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
      },
    ],
  },
});

/** Returns how to start it, again and again, behind one webhook configuration. */
export async function registerPepr(lab: Lab): Promise<() => Promise<Rival>> {
  const { server, identity } = lab.plane;
  const KUBECONFIG = join(lab.dir, 'peer-kubeconfig');
  writeFileSync(KUBECONFIG, kubeconfigFor(server, identity.cert, { token: await tokenFor(lab, 'peer') }));
  await applyAll(lab.admin, [PEPR_STORE, namespace('pepr-system')]);
  const path = '/validate/peer';
  let peer: Rival | undefined;

  // Through the same stand-in for kube-proxy.
  const front = { host: HOST, port: await freePort(HOST) };
  await proxyTo(front, () => (peer ? [{ host: HOST, port: peer.port }] : []));
  const webhook = {
    name: 'peer.example.com',
    admissionReviewVersions: ['v1'],
    sideEffects: 'NoneOnDryRun',
    timeoutSeconds: 30,
    clientConfig: { url: `https://${HOST}:${front.port}${path}`, caBundle: base64(identity.cert) },
    rules: [{ apiGroups: [''], apiVersions: ['v1'], resources: ['secrets'], operations: ['UPDATE'] }],
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': 'peer' } },
  };
  await lab.admin.apply(
    object('admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', 'peer', {
      webhooks: [webhook],
    }),
  );
  const env = { KUBECONFIG, PEPR_API_PATH: 'peer', LOG_LEVEL: 'info' };
  return async () => (peer = await startServer(lab, 'pepr/peer.js', path, env));
}
