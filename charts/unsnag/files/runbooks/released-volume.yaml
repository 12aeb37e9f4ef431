# yaml-language-server: $schema=../schemas/runbook.json
# Run against Kubernetes 1.34.3. A retained volume remembers its old claim by uid, so a new claim of the same name does
# not get it. The repair hands the old data to that claim, and so is disruptive.
apiVersion: unsnag.dev/v1alpha1
kind: Runbook
metadata:
  name: released-volume
  annotations:
    unsnag.dev/resource: persistentvolumes
    unsnag.dev/scope: Cluster
spec:
  target: {apiVersion: v1, kind: PersistentVolume}
  related:
    - as: claim
      apiVersion: v1
      kind: PersistentVolumeClaim
      namespace: object.spec.claimRef.namespace
      name: object.spec.claimRef.name
  causes:
    # A claim that names no volume may be waiting for a new one, which is no fault of this one's.
    - reason: HeldForOldClaim
      when: >-
        object.?status.?phase.orValue('') == 'Released' && !has(object.metadata.deletionTimestamp)
        && object.spec.?persistentVolumeReclaimPolicy.orValue('') == 'Retain' && has(object.spec.claimRef)
        && related.claim.exists(c, c.?status.?phase.orValue('') == 'Pending' && !has(c.metadata.deletionTimestamp)
          && c.spec.?volumeName.orValue('') == object.metadata.name)
      message: the volume is kept for a claim that is gone, and a new claim of that name waits for it
      evidence:
        - related.claim.map(c, 'the claim ' + c.metadata.namespace + '/' + c.metadata.name + ' is Pending')
      advice:
        - If the new claim is to have the old data, remove `spec.claimRef.uid` with `kubectl edit pv $(name)`.
  repair:
    description: Let the new claim of the same name bind the volume
    unless:
      - when: >-
          related.claim.exists(c, c.spec.?storageClassName.orValue('') != object.spec.?storageClassName.orValue('')
            || c.spec.?volumeMode.orValue('Filesystem') != object.spec.?volumeMode.orValue('Filesystem')
            || !sets.contains(object.spec.accessModes, c.spec.accessModes)
            || quantity(c.spec.resources.requests.storage).isGreaterThan(quantity(object.spec.capacity.storage)))
        message: the claim asks for a class, a mode or a size that the volume does not have
    # The claim's namespace and name stay, so that no other claim can take the volume.
    set:
      - {path: /spec/claimRef/uid, value: "null"}
      - {path: /spec/claimRef/resourceVersion, value: "null"}
    verify: >-
      object.status.phase == 'Bound'
      && related.claim.exists(c, c.status.phase == 'Bound' && c.spec.volumeName == object.metadata.name)
