{{- /*
RBAC says which objects pullguard may write. This says what it may write there, so that a stolen token is worth less.
It does not depend on `dependents`, so old and new replicas both pass it throughout an upgrade.
*/}}
{{- if include "pullguard.hasPolicy" . }}
{{- $source := include "pullguard.source" . | fromJson }}
{{- $isSource := empty $source | ternary "false" (printf "request.namespace == '%s' && request.name == '%s'" $source.namespace $source.name) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: pullguard
  labels:
    {{- include "pullguard.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE, UPDATE, DELETE] }
      - { apiGroups: [""], apiVersions: [v1], resources: [serviceaccounts], operations: [UPDATE] }
      {{- if .Values.openshift }}
      - { apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE] }
      {{- end }}
      - { apiGroups: [""], apiVersions: [v1], resources: [events], operations: [CREATE] }
      - { apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets, daemonsets], operations: [UPDATE] }
      - { apiGroups: [cluster.x-k8s.io], apiVersions: ["*"], resources: [machinepools, machinedeployments], operations: [UPDATE] }
      - { apiGroups: [infrastructure.cluster.x-k8s.io], apiVersions: ["*"], resources: [awsmachinepools], operations: [UPDATE] }
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: [v1]
        resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
        operations: [UPDATE]
  matchConditions:
    - name: is-pullguard
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:pullguard'
    # Only for speed: a rotation updates thousands of such copies, and each would pass every validation below.
    - name: is-not-an-update-of-a-plain-copy
      expression: >-
        !(request.kind.kind == 'Secret' && request.operation == 'UPDATE' && !({{ $isSource }})
        && [dyn(object), dyn(oldObject)].all(s,
        s.type in ['kubernetes.io/dockerconfigjson', 'kubernetes.io/dockercfg'] && size(s.data) == 1
        && !has(s.immutable) && !has(s.metadata.finalizers) && !has(s.metadata.ownerReferences)
        && (!has(s.metadata.annotations) || s.metadata.annotations.all(k, k.startsWith('pullguard.dev/')))))
  variables:
    - name: before
      expression: "oldObject == null ? dyn({}) : dyn(oldObject)"
    - name: kind
      expression: request.kind.kind
    - name: writesSecret
      expression: variables.kind == 'Secret' && request.operation != 'DELETE'
    - name: updatesOtherKind
      expression: variables.kind != 'Secret' && request.operation == 'UPDATE'
    - name: isOwnSecret
      expression: request.namespace == '{{ .Release.Namespace }}' && request.name in ['pullguard-state', 'pullguard-tls']
    - name: isBuiltInCopy
      expression: {{ .Values.openshift | ternary "request.namespace == 'openshift-machine-api' && request.name == 'pull-secret'" "false" | quote }}
    - name: changedFields
      expression: >-
        {{ include "pullguard.celChanged" "" }}.filter(k, k != 'metadata')
    # The API server itself changes the ones that are left out.
    - name: changedMetadata
      expression: >-
        {{ include "pullguard.celChanged" "metadata" }}
        .filter(k, !(k in ['name', 'namespace', 'uid', 'creationTimestamp', 'resourceVersion', 'generation', 'managedFields']))
    - name: changedAnnotations
      expression: >-
        {{ include "pullguard.celChanged" "metadata.annotations" }}
        .filter(k, k != 'deprecated.daemonset.template.generation')
  validations:
    # RBAC allows it where a selector's copies have the source's name.
    - message: pullguard may not write the source
      reason: Forbidden
      expression: {{ printf "variables.kind != 'Secret' || !(%s)" $isSource | quote }}
    - message: pullguard may write only registry secrets and its own
      reason: Forbidden
      expression: >-
        variables.kind != 'Secret'
        || dyn(object == null ? oldObject : object).type in ['kubernetes.io/dockerconfigjson', 'kubernetes.io/dockercfg']
        || (variables.isOwnSecret || variables.isBuiltInCopy)
        && dyn(object == null ? oldObject : object).type in ['Opaque', 'kubernetes.io/tls']
    - message: pullguard may change only the credentials in a registry secret
      reason: Forbidden
      expression: >-
        !variables.writesSecret || variables.isOwnSecret
        || !('immutable' in variables.changedFields)
        && {{ include "pullguard.celChanged" "data" }}.all(k, k in ['.dockerconfigjson', '.dockercfg'])
    # Controllers fill a Secret with a token when such an annotation asks. Other labels and annotations
    # pass, because a mutating webhook may add them, and that must not keep a copy from being repaired.
    - message: pullguard may not set the platform's annotations on a Secret
      reason: Forbidden
      expression: >-
        !variables.writesSecret
        || !variables.changedAnnotations.exists(k, k.matches('service-account|(^|[.])(kubernetes{{ if .Values.openshift }}|openshift{{ end }})[.]io/'))
    - message: pullguard may not set the owners or finalizers of a Secret
      reason: Forbidden
      expression: >-
        !variables.writesSecret || variables.changedMetadata.all(k,
        k in ['annotations', 'labels'] || k == 'ownerReferences' && request.operation == 'CREATE' && variables.isBuiltInCopy)
    - message: pullguard may change only its own annotations in an object's metadata
      reason: Forbidden
      expression: >-
        !variables.updatesOtherKind
        || variables.changedMetadata.all(k, k == 'annotations')
        && variables.changedAnnotations.all(k, k.startsWith('pullguard.dev/'))
    - message: pullguard may change only the imagePullSecrets of a ServiceAccount
      reason: Forbidden
      expression: variables.kind != 'ServiceAccount' || variables.changedFields.all(k, k == 'imagePullSecrets')
    - message: pullguard may change only its own annotations in a workload's spec
      reason: Forbidden
      expression: >-
        request.kind.group != 'apps'
        || {{ include "pullguard.celChanged" "spec" }}.all(k, k == 'template')
        && {{ include "pullguard.celChanged" "spec.template" }}.all(k, k == 'metadata')
        && {{ include "pullguard.celChanged" "spec.template.metadata" }}.all(k, k == 'annotations')
        && {{ include "pullguard.celChanged" "spec.template.metadata.annotations" }}.all(k, k.startsWith('pullguard.dev/'))
    - message: pullguard may not change the spec of a MachinePool
      reason: Forbidden
      expression: variables.kind != 'MachinePool' || !('spec' in variables.changedFields)
    - message: pullguard may change only the time of the rollout in the spec of a MachineDeployment
      reason: Forbidden
      expression: >-
        variables.kind != 'MachineDeployment'
        || {{ include "pullguard.celChanged" "spec" }}.all(k, k in ['rollout', 'rolloutAfter'])
        && {{ include "pullguard.celChanged" "spec.rollout" }}.all(k, k == 'after')
    - message: pullguard may change only its own tag in the spec of an AWSMachinePool
      reason: Forbidden
      expression: >-
        variables.kind != 'AWSMachinePool'
        || {{ include "pullguard.celChanged" "spec" }}.all(k, k == 'additionalTags')
        && {{ include "pullguard.celChanged" "spec.additionalTags" }}.all(k, k == 'pullguard.dev/bootstrap-revision')
    - message: pullguard may change only the caBundle of its webhooks
      reason: Forbidden
      expression: >-
        request.kind.group != 'admissionregistration.k8s.io'
        || size(dyn(object).?webhooks.orValue([])) == size(dyn(oldObject).?webhooks.orValue([]))
        && dyn(object).?webhooks.orValue([]).all(new, dyn(oldObject).webhooks.exists(old, old.name == new.name
        && {{ include "pullguard.celDifference" (list "new" "old") }}.all(k, k == 'clientConfig')
        && {{ include "pullguard.celDifference" (list "new.clientConfig" "old.clientConfig") }}.all(k, k == 'caBundle')))
    {{- if .Values.openshift }}
    - message: pullguard may delete only the image service's pods
      reason: Forbidden
      expression: >-
        variables.kind != 'Pod'
        || dyn(oldObject).metadata.?labels[?'baremetal.openshift.io/cluster-baremetal-operator'].orValue('')
        == 'metal3-image-customization-service'
    {{- end }}
    - message: pullguard may create Events only in its own name
      reason: Forbidden
      expression: >-
        variables.kind != 'Event'
        || dyn(object).?source.?component.orValue('') == 'pullguard'
        && dyn(object).?reportingComponent.orValue('') in ['', 'pullguard']
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: pullguard
  labels:
    {{- include "pullguard.labels" . | nindent 4 }}
spec:
  policyName: pullguard
  validationActions: [Deny]
{{- end }}
