apiVersion: v2
name: pullguard
description: An OpenShift admission webhook, so that no machine boots with a stale or missing registry credential
type: application
keywords: [openshift, admission-webhook, pull-secret, registry, credentials]
annotations:
  artifacthub.io/license: Apache-2.0
version: 0.1.0
appVersion: 0.1.0
kubeVersion: '>=1.25.0-0'
