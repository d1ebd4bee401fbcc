/** Builders for the objects that the demo, the tests and the benchmark write. */
import type { Manifest } from './admin.ts';

export const MCO = 'openshift-machine-config-operator';
export const MACHINE_API = 'openshift-machine-api';
export const KEY = '.dockerconfigjson';

export const base64 = (text: string): string => Buffer.from(text).toString('base64');

/** Takes `user:password` for each registry, or a whole entry. */
export type Logins = Record<string, string | object>;

export const authEntries = (logins: Logins): object =>
  Object.fromEntries(
    Object.entries(logins).map(([key, login]) => [
      key,
      typeof login === 'string' ? { auth: base64(login) } : login,
    ]),
  );

export const authFile = (logins: Logins): string => JSON.stringify({ auths: authEntries(logins) });

export const object = (
  apiVersion: string,
  kind: string,
  ref: string,
  body: { metadata?: object; [field: string]: unknown } = {},
): Manifest => {
  const [name = '', namespace] = ref.split('/').reverse();
  return { apiVersion, kind, ...body, metadata: { name, namespace, ...body.metadata } };
};

export const namespace = (name: string, labels?: object): Manifest =>
  object('v1', 'Namespace', name, { metadata: { labels } });

export const secret = (ref: string, content: Logins | string = {}, more: object = {}): Manifest =>
  object('v1', 'Secret', ref, {
    type: 'kubernetes.io/dockerconfigjson',
    data: { [KEY]: base64(typeof content === 'string' ? content : authFile(content)) },
    ...more,
  });

export const globalSecret = (content?: Logins | string, more?: object): Manifest =>
  secret('openshift-config/pull-secret', content, more);

export const machineOSConfig = (
  name: string,
  image: string,
  pushSecret: string,
  spec: object = {},
  annotations?: object,
): Manifest =>
  object('machineconfiguration.openshift.io/v1', 'MachineOSConfig', name, {
    metadata: { annotations },
    spec: {
      machineConfigPool: { name },
      imageBuilder: { imageBuilderType: 'Job' },
      renderedImagePushSpec: image,
      renderedImagePushSecret: { name: pushSecret },
      ...spec,
    },
  });

export const host = (name: string, spec: object = {}, more: object = {}): Manifest =>
  object('metal3.io/v1alpha1', 'BareMetalHost', name.includes('/') ? name : `${MACHINE_API}/${name}`, {
    spec: { online: true, bmc: { address: 'redfish://bmc.example.com', credentialsName: 'bmc' }, ...spec },
    ...more,
  });

/** As the kubelet would report it, to the second. */
export const imageServicePod = (name: string, startedAt = Date.now(), nodeName?: string): Manifest =>
  object('v1', 'Pod', `${MACHINE_API}/${name}`, {
    metadata: {
      labels: { 'baremetal.openshift.io/cluster-baremetal-operator': 'metal3-image-customization-service' },
    },
    spec: { nodeName, containers: [{ name: 'service', image: 'service' }] },
    status: {
      phase: 'Running',
      containerStatuses: [
        {
          name: 'service',
          image: 'service',
          imageID: '',
          ready: true,
          restartCount: 0,
          state: { running: { startedAt: new Date(startedAt).toISOString() } },
        },
      ],
    },
  });

/** As kubeadm's bootstrap provider writes it. */
export const cloudConfig = (token: string, registries: string): string => `## template: jinja
#cloud-config

write_files:
-   path: /etc/containerd/registries.toml
    permissions: '0600'
    content: |
      ${registries}
-   path: /run/kubeadm/kubeadm-join-config.yaml
    owner: root:root
    content: |
      ---
      apiVersion: kubeadm.k8s.io/v1beta3
      discovery:
        bootstrapToken:
          apiServerEndpoint: api.example.com:6443
          token: ${token}
      kind: JoinConfiguration
      nodeRegistration:
        name: '{{ ds.meta_data.local_hostname }}'
runcmd:
  - kubeadm join --config /run/kubeadm/kubeadm-join-config.yaml
`;

export const bootstrapSecret = (ref: string, value: string | Buffer): Manifest =>
  object('v1', 'Secret', ref, {
    type: 'cluster.x-k8s.io/secret',
    data: { value: Buffer.from(value).toString('base64') },
  });

export const awsMachinePool = (ref: string, spec: object = {}): Manifest =>
  object('infrastructure.cluster.x-k8s.io/v1beta2', 'AWSMachinePool', ref, {
    spec: { minSize: 1, maxSize: 3, awsLaunchTemplate: {}, ...spec },
  });

/** Opted in, with a Secret and an infrastructure pool of its own name. */
export function machinePool(
  ref: string,
  version = 'v1beta2',
  kind = 'AWSMachinePool',
  clusterName = 'cluster',
): Manifest {
  const name = ref.split('/').at(-1);
  const group = 'infrastructure.cluster.x-k8s.io';
  const infrastructureRef = {
    kind,
    name,
    ...(version === 'v1beta2' ? { apiGroup: group } : { apiVersion: `${group}/v1beta2` }),
  };
  return object(`cluster.x-k8s.io/${version}`, 'MachinePool', ref, {
    metadata: { annotations: { 'pullguard.dev/refresh-on-bootstrap-change': 'true' } },
    spec: {
      clusterName,
      template: { spec: { clusterName, bootstrap: { dataSecretName: name }, infrastructureRef } },
    },
  });
}
