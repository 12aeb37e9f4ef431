# yaml-language-server: $schema=../schemas/runbook.json
# Checked against cert-manager 1.21.1. `Issuing` is True during a try, False between failed tries, and absent otherwise.
apiVersion: unsnag.dev/v1alpha1
kind: Runbook
metadata:
  name: certificate
  annotations:
    unsnag.dev/resource: certificates
    unsnag.dev/scope: Namespaced
spec:
  target: {apiVersion: cert-manager.io/v1, kind: Certificate}
  causes:
    # Of two Certificates with one Secret, cert-manager issues only for the one that the Secret names.
    - reason: SecretShared
      when: >-
        object.?status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status == 'False'
          && c.?reason.orValue('') == 'IncorrectCertificate')
        && !object.status.conditions.exists(c, c.type == 'Issuing') && !has(object.metadata.deletionTimestamp)
      since: >-
        object.status.conditions.filter(c, c.type == 'Ready')
        .map(c, c.?lastTransitionTime.orValue(object.metadata.creationTimestamp))[0]
      message: another Certificate writes the same Secret, so this one is never issued
      evidence:
        - object.status.conditions.filter(c, c.type == 'Ready').map(c, c.?message.orValue(''))
      advice:
        - Give each Certificate a `secretName` of its own, or delete one. A renewal does not help.
    - reason: IssuanceFailed
      when: >-
        object.?status.?conditions.orValue([]).exists(c, c.type == 'Issuing' && c.status == 'False'
          && c.?observedGeneration.orValue(0) == object.metadata.?generation.orValue(0))
        && has(object.status.lastFailureTime) && !has(object.metadata.deletionTimestamp)
      message: the certificate could not be issued, and cert-manager is backing off
      evidence:
        - object.status.conditions.filter(c, c.type == 'Issuing').map(c, c.?message.orValue(''))
        - >-
          object.?status.?failedIssuanceAttempts.hasValue()
          ? 'failed attempts: ' + string(object.status.failedIssuanceAttempts) : ''
        - >-
          object.?status.?notAfter.hasValue()
          ? 'valid until ' + string(object.status.notAfter) : ''
      advice:
        - Fix what the issuer reports. By default the next try is 1 to 32 hours after the last.
        - >-
          `cmctl renew $(name) -n $(namespace)` tries at once. Mind the issuer's rate limits.
    - reason: IssuanceStuck
      when: >-
        object.?status.?conditions.orValue([]).exists(c, c.type == 'Issuing' && c.status == 'True')
        && object.?status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status == 'False'
          && c.?observedGeneration.orValue(0) == object.metadata.?generation.orValue(0))
        && !has(object.metadata.deletionTimestamp)
      since: >-
        object.status.conditions.filter(c, c.type == 'Issuing')
        .map(c, has(c.lastTransitionTime) ? c.lastTransitionTime : object.metadata.creationTimestamp)[0]
      message: the request for a certificate has had no answer
      evidence:
        - object.status.conditions.filter(c, c.type == 'Issuing').map(c, c.?message.orValue(''))
        - >-
          object.?spec.?issuerRef.?name.hasValue()
          ? 'issuer ' + string(object.spec.issuerRef.name) : ''
      advice:
        - >-
          `cmctl status certificate $(name) -n $(namespace)` shows the issuer, request, order and challenge. Fix the one that waits.
    # Nothing is broken yet, and an issuer may wait for a person, so a renewal has a day on top of the patience.
    - reason: RenewalStuck
      when: >-
        object.?status.?conditions.orValue([]).exists(c, c.type == 'Issuing' && c.status == 'True')
        && object.?status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status == 'True'
          && c.?observedGeneration.orValue(0) == object.metadata.?generation.orValue(0))
        && !has(object.metadata.deletionTimestamp)
      since: >-
        timestamp(object.status.conditions.filter(c, c.type == 'Issuing')[0].lastTransitionTime)
        + duration('24h')
      message: the certificate is still valid, but its renewal began over a day ago
      evidence:
        - object.status.conditions.filter(c, c.type == 'Issuing').map(c, c.?message.orValue(''))
        - >-
          object.?spec.?issuerRef.?name.hasValue()
          ? 'issuer ' + string(object.spec.issuerRef.name) : ''
        - >-
          object.?status.?notAfter.hasValue()
          ? 'valid until ' + string(object.status.notAfter) : ''
      advice:
        - >-
          `cmctl status certificate $(name) -n $(namespace)` shows the issuer, request, order and challenge. Fix the one that waits.
    - reason: Expired
      when: >-
        object.?status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status == 'False'
          && c.?reason.orValue('') == 'Expired'
          && c.?observedGeneration.orValue(0) == object.metadata.?generation.orValue(0))
        && object.?spec.?renewal.?policy.orValue('') != 'Disabled' && !has(object.metadata.deletionTimestamp)
      message: the certificate has expired
      evidence:
        - object.status.conditions.filter(c, c.type == 'Ready').map(c, c.?message.orValue(''))
      advice:
        - If nothing is being issued, check that cert-manager's controller is running.

  healthy: >-
    object.?status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status == 'True')
    || object.?spec.?renewal.?policy.orValue('') == 'Disabled' || has(object.metadata.deletionTimestamp)
