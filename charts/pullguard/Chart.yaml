apiVersion: v2
name: pullguard
description: An OpenShift admission webhook, so that no machine boots with a stale or missing registry credential
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: '>=1.25.0-0'
