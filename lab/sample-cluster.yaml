# A small bare-metal OpenShift cluster. Its credentials are made up, and its registries are never contacted.
apiVersion: v1
kind: Namespace
metadata:
  name: openshift-config
  labels: { openshift.io/run-level: '0' }
---
apiVersion: v1
kind: Namespace
metadata: { name: openshift-machine-api }
---
apiVersion: v1
kind: Namespace
metadata: { name: openshift-machine-config-operator }
---
apiVersion: config.openshift.io/v1
kind: ClusterVersion
metadata: { name: version }
spec: { clusterID: 00000000-0000-4000-8000-000000000000 }
status:
  desired:
    version: 4.19.5
    image: quay.io/openshift-release-dev/ocp-release@sha256:1111111111111111111111111111111111111111111111111111111111111111
  observedGeneration: 1
  versionHash: AAAAAAAAAAA=
  availableUpdates: []
---
apiVersion: config.openshift.io/v1
kind: Infrastructure
metadata: { name: cluster }
spec: {}
status: { controlPlaneTopology: HighlyAvailable }
---
apiVersion: config.openshift.io/v1
kind: ClusterOperator
metadata: { name: image-registry }
spec: {}
---
apiVersion: metal3.io/v1alpha1
kind: Provisioning
metadata: { name: provisioning-configuration }
spec: {}
---
apiVersion: v1
kind: Secret
metadata: { namespace: openshift-config, name: pull-secret }
type: kubernetes.io/dockerconfigjson
stringData:
  .dockerconfigjson: '{"auths":{"cloud.openshift.com":{"auth":"dGVsZW1ldHJ5OnNhbXBsZQ=="},"quay.io":{"auth":"cmVsZWFzZTpzYW1wbGU="},"registry.redhat.io":{"auth":"Y29udGVudDpzYW1wbGU="}}}'
---
# The same bytes, as base64 text.
apiVersion: v1
kind: Secret
metadata: { namespace: openshift-machine-api, name: pull-secret }
type: Opaque
stringData:
  .dockerconfigjson: eyJhdXRocyI6eyJjbG91ZC5vcGVuc2hpZnQuY29tIjp7ImF1dGgiOiJkR1ZzWlcxbGRISjVPbk5oYlhCc1pRPT0ifSwicXVheS5pbyI6eyJhdXRoIjoiY21Wc1pXRnpaVHB6WVcxd2JHVT0ifSwicmVnaXN0cnkucmVkaGF0LmlvIjp7ImF1dGgiOiJZMjl1ZEdWdWREcHpZVzF3YkdVPSJ9fX0=
---
apiVersion: apps/v1
kind: Deployment
metadata: { namespace: openshift-machine-api, name: metal3-image-customization }
spec:
  selector:
    matchLabels: &labels
      baremetal.openshift.io/cluster-baremetal-operator: metal3-image-customization-service
  template:
    metadata: { labels: *labels }
    spec:
      containers:
        - name: machine-image-customization-controller
          image: quay.io/openshift-release-dev/ocp-v4.0-art-dev@sha256:2222222222222222222222222222222222222222222222222222222222222222
          env:
            - name: IRONIC_AGENT_IMAGE
              value: quay.io/openshift-release-dev/ocp-v4.0-art-dev@sha256:3333333333333333333333333333333333333333333333333333333333333333
---
apiVersion: v1
kind: ConfigMap
metadata: { namespace: openshift-machine-config-operator, name: machine-config-osimageurl }
data:
  baseOSContainerImage: quay.io/openshift-release-dev/ocp-v4.0-art-dev@sha256:4444444444444444444444444444444444444444444444444444444444444444
  baseOSExtensionsContainerImage: quay.io/openshift-release-dev/ocp-v4.0-art-dev@sha256:5555555555555555555555555555555555555555555555555555555555555555
---
apiVersion: v1
kind: ServiceAccount
metadata: { namespace: openshift-machine-config-operator, name: machine-os-puller }
