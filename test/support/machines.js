/** The objects that stand for machines. Times are in minutes before NOW, which only a test without a lab can set. */
import { MCO_API } from '../../lab/machines.ts';
import { base64, host, hostIn, MACHINE_API, object } from './fixtures.js';

export const NOW = Date.now();
export const ago = (minutes) => new Date(NOW - minutes * 60_000).toISOString().replace(/\.\d+/, '');
export const DAY = 24 * 60;

/** As the API server would have recorded it. */
export const madeAgo = (minutes, made, writtenAgo = minutes) => ({
  ...made,
  metadata: {
    managedFields: made.data && [{ time: ago(writtenAgo), fieldsV1: { 'f:data': {} } }],
    ...made.metadata,
    creationTimestamp: ago(minutes),
  },
});

export function node(
  name,
  config,
  { role = 'worker', labels, ready = 'True', readyAgo = 5, spec, reportedAgo, desired = config } = {},
) {
  return object('v1', 'Node', name, {
    metadata: {
      labels: { [`node-role.kubernetes.io/${role}`]: '', ...labels },
      annotations: config && {
        'machineconfiguration.openshift.io/currentConfig': config.metadata.name,
        'machineconfiguration.openshift.io/desiredConfig': desired.metadata.name,
      },
      managedFields: reportedAgo && [{ manager: 'machine-config-daemon', time: ago(reportedAgo) }],
    },
    spec,
    status: { conditions: [{ type: 'Ready', status: ready, lastTransitionTime: ago(readyAgo) }] },
  });
}

export const windowsNode = (name) => node(name, undefined, { labels: { 'kubernetes.io/os': 'windows' } });

export function pool(
  name,
  desired,
  { current = desired, updatedAgo, updated = 'True', count = 1, spec } = {},
) {
  return object(MCO_API, 'MachineConfigPool', name, {
    spec: {
      nodeSelector: { matchLabels: { [`node-role.kubernetes.io/${name}`]: '' } },
      configuration: { name: desired.metadata.name },
      ...spec,
    },
    status: {
      configuration: { name: current.metadata.name },
      updatedMachineCount: count,
      conditions: [{ type: 'Updated', status: updated, lastTransitionTime: ago(updatedAgo) }],
    },
  });
}

export const machine = (name, { node: nodeName, providerID, ...status } = {}) =>
  object('machine.openshift.io/v1beta1', 'Machine', `${MACHINE_API}/${name}`, {
    spec: { providerID, providerSpec: { value: { userDataSecret: { name: 'worker-user-data' } } } },
    status: {
      phase: nodeName ? 'Running' : 'Provisioned',
      nodeRef: nodeName && { name: nodeName },
      ...status,
    },
  });

export const capiMachine = (ref, dataSecretName, providerID) =>
  object('cluster.x-k8s.io/v1beta2', 'Machine', ref, {
    spec: {
      clusterName: 'cluster',
      providerID,
      bootstrap: { dataSecretName },
      infrastructureRef: {
        apiGroup: 'infrastructure.cluster.x-k8s.io',
        kind: 'Metal3Machine',
        name: ref.split('/')[1],
      },
    },
  });

export const provisionedHost = (name, startedAgo, spec, status) =>
  host(
    name,
    { customDeploy: { method: 'install_coreos' }, ...spec },
    {
      status: {
        ...hostIn('provisioned'),
        operationHistory: { provision: { start: ago(startedAgo) } },
        ...status,
      },
    },
  );

export const infraEnv = (ref, name) =>
  object('agent-install.openshift.io/v1beta1', 'InfraEnv', ref, { spec: { pullSecretRef: { name } } });

export const discoveryHost = (
  ref,
  env,
  startedAgo,
  { poweredOn = true, annotations, state = 'available' } = {},
) =>
  host(
    ref,
    {},
    {
      metadata: { labels: { 'infraenvs.agent-install.openshift.io': env }, annotations },
      status: {
        ...hostIn(state),
        poweredOn,
        operationHistory: { inspect: { start: ago(startedAgo) } },
      },
    },
  );

export const agent = (ref, env, installed, hostName) =>
  object('agent-install.openshift.io/v1beta1', 'Agent', ref, {
    metadata: {
      labels: { 'infraenvs.agent-install.openshift.io': env, 'agent-install.openshift.io/bmh': hostName },
    },
    status: { conditions: [{ type: 'Installed', status: installed }] },
  });

/** Only the subject's common name is real, unless `pem` is given. */
export function joinRequest(name, nodeName, { pem, username = 'system:bootstrap:a', conditions } = {}) {
  const common = `system:node:${nodeName}`;
  const der = Buffer.concat([Buffer.from([0x0c, common.length]), Buffer.from(common), Buffer.from('0Y')]);
  const request =
    pem ??
    `-----BEGIN CERTIFICATE REQUEST-----\n${der.toString('base64')}\n-----END CERTIFICATE REQUEST-----\n`;
  return object('certificates.k8s.io/v1', 'CertificateSigningRequest', name, {
    spec: {
      request: base64(request),
      signerName: 'kubernetes.io/kube-apiserver-client-kubelet',
      usages: ['digital signature', 'client auth'],
      username,
    },
    status: conditions && { conditions },
  });
}
