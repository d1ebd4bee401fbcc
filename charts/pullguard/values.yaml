# Set it to false on any other Kubernetes, to leave out all that is OpenShift's.
openshift: true

# Every mode is enforce, warn or off, and governs denials only: copies stay fresh in all three.
pullSecret:
  mode: enforce
  # With openshift: false, the Secret that dependents follow.
  # source: {namespace: infra, name: registry}
machineOSConfig:
  enabled: true
  mode: enforce
bareMetal:
  # false also stops keeping openshift-machine-api/pull-secret.
  enabled: true
  mode: enforce

# Hosts or repository prefixes that need no credential.
anonymousRegistries:
  [quay.io/okd, quay.io/openshift/okd, quay.io/openshift/okd-content, registry.ci.openshift.org/origin]

machinePools:
  # Where MachinePools and MachineDeployments may opt in to a roll. pullguard can read every Secret there.
  namespaces: []
  settleSeconds: 60
  stallSeconds: 1800

# More secrets that follow the source. See docs/dependents.md.
dependents: []
#  - name: regcred                   # the Secret's name
#    namespaces: [ci]                # which must exist; or namespaceSelector: {matchLabels, matchExpressions}
#    format: dockerconfigjson        # or dockercfg
#    registries: [quay.io/acme]      # what to take from the source; ["*"] is all of it
#    mergeWith: [{namespace: ci, name: extra}]   # an entry needs this, registries or both
#    adopt: false                    # take over a secret that pullguard did not create
#    serviceAccounts: [default]      # link it as an imagePullSecret; ["*"] is every account
#    restart: [{kind: Deployment, name: builder}]
# The first twenty workloads restart at once, and then this many a minute.
restartsPerMinute: 60

tls:
  # self-managed, service-ca or cert-manager. See certs/README.md.
  mode: self-managed
  # Of a self-managed certificate, which is renewed after two thirds of it.
  lifetimeSeconds: 31536000
  # For cert-manager: an Issuer or ClusterIssuer that fills in ca.crt. Without one, a self-signed CA is made.
  issuerRef: {}

image:
  # `make deploy` sets the repository and the digest, and so does the packaging of a release.
  repository: localhost/pullguard
  # The default is the chart's appVersion. Quote a tag that looks like a number. A digest wins over a tag.
  tag: ''
  digest: ''
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2
# auto is system-cluster-critical on OpenShift, and none elsewhere: GKE refuses that class outside kube-system.
priorityClassName: auto
resources:
  requests: { cpu: 10m, memory: 128Mi }
nodeSelector: {}
affinity: {}
tolerations: []
podAnnotations: {}

podDisruptionBudget:
  # It allows every eviction, and is left out before Kubernetes 1.27, where no budget does.
  enabled: true
  # true keeps one replica up through drains, and so can stall one while a replacement cannot start.
  keepOne: false
networkPolicy:
  enabled: true
admissionPolicy:
  # From Kubernetes 1.30, a ValidatingAdmissionPolicy limits what pullguard's ServiceAccount can write.
  enabled: true
metrics:
  # Both need the Prometheus Operator's CRDs, which OpenShift has.
  serviceMonitor: false
  alerts: false

# How long a watch runs before it is renewed. One that has gone silent is noticed at most 10 s after that.
watchSeconds: 60
# How long a replica goes on answering after SIGTERM, while the Service forgets it.
drainSeconds: 5
