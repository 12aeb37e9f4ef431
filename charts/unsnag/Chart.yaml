apiVersion: v2
name: unsnag
description: Finds what is stuck in a Kubernetes platform, says why, and repairs it as far as a policy allows
type: application
version: 0.5.0
appVersion: 0.5.0
kubeVersion: ">=1.30.0-0"
keywords: [operator, remediation]
annotations:
  artifacthub.io/license: Apache-2.0
