import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { kubeconfigFor } from '../../lab/control-plane.ts';
import { until } from '../../lab/processes.ts';
import { discover } from '../../src/kubernetes/discovery.ts';
import { object } from './fixtures.js';
import { must } from './lab.js';
import { folderWith } from './programs.js';

const RBAC = 'rbac.authorization.k8s.io/v1';

/** The kubeconfig of a user who may read every kind: all but one, or of secrets only some. */
export async function readerKubeconfig({ admin, lab }, { except, secrets } = {}) {
  const name = `reader-${randomUUID()}`;
  const { resources } = await discover(async (path) => must(await admin.send('GET', path)));
  const rules = resources
    .filter(({ plural }) => plural !== except)
    .map(({ group, plural }) => ({
      apiGroups: [group],
      resources: [plural],
      verbs: ['get', 'list'],
      resourceNames: plural === 'secrets' ? secrets : undefined,
    }));
  await admin.apply(object('v1', 'ServiceAccount', `default/${name}`));
  await admin.apply(object(RBAC, 'ClusterRole', name, { rules }));
  await admin.apply(
    object(RBAC, 'ClusterRoleBinding', name, {
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name },
      subjects: [{ kind: 'ServiceAccount', namespace: 'default', name }],
    }),
  );
  const { token } = must(
    await admin.send('POST', `/api/v1/namespaces/default/serviceaccounts/${name}/token`, {}),
  ).status;
  const asThem = { authorization: `Bearer ${token}` };
  await until(
    'the binding',
    async () => (await admin.send('GET', '/api/v1/namespaces/default', undefined, asThem)).ok,
  );
  const { server, identity } = lab.plane;
  return join(folderWith({ kubeconfig: kubeconfigFor(server, identity.cert, { token }) }), 'kubeconfig');
}
