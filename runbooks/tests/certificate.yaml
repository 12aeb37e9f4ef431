# Judged at 2026-03-10T12:00:00Z. Made up, unless marked as a capture.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: order-invalid
  namespace: shop
  creationTimestamp: '2026-02-01T08:00:00Z'
  generation: 2
  annotations:
    unsnag.dev/expect: IssuanceFailed
spec:
  secretName: shop-tls
  dnsNames:
    - shop.example.com
  issuerRef:
    name: acme
    kind: ClusterIssuer
status:
  lastFailureTime: '2026-03-10T09:00:00Z'
  failedIssuanceAttempts: 3
  conditions:
    - type: Ready
      status: 'False'
      reason: DoesNotExist
      message: Issuing certificate as Secret does not exist
      lastTransitionTime: '2026-03-10T09:00:00Z'
      observedGeneration: 2
    - type: Issuing
      status: 'False'
      reason: Failed
      message: 'The certificate request has failed to complete and will be retried: order is in "invalid" state'
      lastTransitionTime: '2026-03-10T09:00:00Z'
      observedGeneration: 2
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: challenge-pending
  namespace: shop
  creationTimestamp: '2026-02-01T08:00:00Z'
  generation: 2
  annotations:
    unsnag.dev/expect: IssuanceStuck
spec:
  secretName: shop-tls
  dnsNames:
    - shop.example.com
  issuerRef:
    name: acme
    kind: ClusterIssuer
status:
  conditions:
    - type: Ready
      status: 'False'
      reason: DoesNotExist
      message: Issuing certificate as Secret does not exist
      lastTransitionTime: '2026-03-10T09:00:00Z'
      observedGeneration: 2
    - type: Issuing
      status: 'True'
      reason: DoesNotExist
      message: Issuing certificate as Secret does not exist
      lastTransitionTime: '2026-03-10T09:00:00Z'
      observedGeneration: 2
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: renewing-for-a-week
  namespace: shop
  creationTimestamp: '2026-02-01T08:00:00Z'
  generation: 2
  annotations:
    unsnag.dev/expect: RenewalStuck
spec:
  secretName: shop-tls
  dnsNames:
    - shop.example.com
  issuerRef:
    name: acme
    kind: ClusterIssuer
status:
  notAfter: '2026-04-01T00:00:00Z'
  conditions:
    - type: Ready
      status: 'True'
      reason: Ready
      message: Certificate is up to date and has not expired
      lastTransitionTime: '2026-02-01T08:00:00Z'
      observedGeneration: 2
    - type: Issuing
      status: 'True'
      reason: Renewing
      message: Renewing certificate as renewal was scheduled
      lastTransitionTime: '2026-03-02T00:00:00Z'
      observedGeneration: 2
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: expired
  namespace: shop
  creationTimestamp: '2026-02-01T08:00:00Z'
  generation: 2
  annotations:
    unsnag.dev/expect: Expired
spec:
  secretName: shop-tls
  dnsNames:
    - shop.example.com
  issuerRef:
    name: acme
    kind: ClusterIssuer
status:
  notAfter: '2026-03-10T09:00:00Z'
  conditions:
    - type: Ready
      status: 'False'
      reason: Expired
      message: Certificate expired on Tue, 10 Mar 2026 09:00:00 UTC
      lastTransitionTime: '2026-03-10T09:00:00Z'
      observedGeneration: 2
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: new
  namespace: shop
  creationTimestamp: '2026-03-10T11:58:00Z'
  generation: 2
  annotations:
    unsnag.dev/expect: none
spec:
  secretName: shop-tls
  dnsNames:
    - shop.example.com
  issuerRef:
    name: acme
    kind: ClusterIssuer
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: ready
  namespace: shop
  creationTimestamp: '2026-02-01T08:00:00Z'
  generation: 2
  annotations:
    unsnag.dev/expect: none
spec:
  secretName: shop-tls
  dnsNames:
    - shop.example.com
  issuerRef:
    name: acme
    kind: ClusterIssuer
status:
  notAfter: '2026-05-01T00:00:00Z'
  conditions:
    - type: Ready
      status: 'True'
      reason: Ready
      message: Certificate is up to date and has not expired
      lastTransitionTime: '2026-02-01T08:00:00Z'
      observedGeneration: 2
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: first-issuance
  namespace: shop
  creationTimestamp: '2026-03-10T11:58:00Z'
  generation: 2
  annotations:
    unsnag.dev/expect: none
spec:
  secretName: shop-tls
  dnsNames:
    - shop.example.com
  issuerRef:
    name: acme
    kind: ClusterIssuer
status:
  conditions:
    - type: Ready
      status: 'False'
      reason: DoesNotExist
      message: Issuing certificate as Secret does not exist
      lastTransitionTime: '2026-03-10T11:58:00Z'
      observedGeneration: 2
    - type: Issuing
      status: 'True'
      reason: DoesNotExist
      message: Issuing certificate as Secret does not exist
      lastTransitionTime: '2026-03-10T11:58:00Z'
      observedGeneration: 2
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: renewing
  namespace: shop
  creationTimestamp: '2026-02-01T08:00:00Z'
  generation: 2
  annotations:
    unsnag.dev/expect: none
spec:
  secretName: shop-tls
  dnsNames:
    - shop.example.com
  issuerRef:
    name: acme
    kind: ClusterIssuer
status:
  notAfter: '2026-04-01T00:00:00Z'
  conditions:
    - type: Ready
      status: 'True'
      reason: Ready
      message: Certificate is up to date and has not expired
      lastTransitionTime: '2026-02-01T08:00:00Z'
      observedGeneration: 2
    - type: Issuing
      status: 'True'
      reason: Renewing
      message: Renewing certificate as renewal was scheduled
      lastTransitionTime: '2026-03-10T09:00:00Z'
      observedGeneration: 2
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: spec-just-changed
  namespace: shop
  creationTimestamp: '2026-02-01T08:00:00Z'
  generation: 3
  annotations:
    unsnag.dev/expect: none
spec:
  secretName: shop-tls
  dnsNames:
    - shop.example.com
  issuerRef:
    name: acme
    kind: ClusterIssuer
status:
  lastFailureTime: '2026-03-10T09:00:00Z'
  failedIssuanceAttempts: 3
  conditions:
    - type: Ready
      status: 'False'
      reason: DoesNotExist
      message: Issuing certificate as Secret does not exist
      lastTransitionTime: '2026-03-10T09:00:00Z'
      observedGeneration: 2
    - type: Issuing
      status: 'False'
      reason: Failed
      message: 'The certificate request has failed to complete and will be retried: order is in "invalid" state'
      lastTransitionTime: '2026-03-10T09:00:00Z'
      observedGeneration: 2
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: left-to-expire
  namespace: shop
  creationTimestamp: '2026-02-01T08:00:00Z'
  generation: 2
  annotations:
    unsnag.dev/expect: none
spec:
  secretName: shop-tls
  dnsNames:
    - shop.example.com
  issuerRef:
    name: acme
    kind: ClusterIssuer
  renewal:
    policy: Disabled
status:
  notAfter: '2026-03-10T09:00:00Z'
  conditions:
    - type: Ready
      status: 'False'
      reason: Expired
      message: Certificate expired on Tue, 10 Mar 2026 09:00:00 UTC
      lastTransitionTime: '2026-03-10T09:00:00Z'
      observedGeneration: 2

---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: second-of-two, namespace: shop, generation: 1, annotations: {unsnag.dev/expect: SecretShared}}
spec: {secretName: www-tls}
status:
  conditions:
    - {type: Ready, status: "False", reason: IncorrectCertificate, message: Secret was issued for "www"., lastTransitionTime: "2026-03-10T09:00:00Z"}
